description: ResNet-18, trained on ImageNet by the timm project (Apache-2.0), for OAK and NCS2

source:
  torch:
    factory: models/resnet18.py:resnet18
    files:
      checkpoint:
        url: hf://timm/resnet18.a1_in1k/model.safetensors
        sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612

export:
  opset: 11
  inputs:
    image: {shape: [1, 3, 224, 224]}
  outputs: [logits]

preprocess:
  image:
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    divide: 255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]

task:
  kind: classification
  classes:   # any list of ImageNet's names would do
    url: hf://google/vit-base-patch16-224/config.json
    sha256: abdf73cc4ce79495a83f32a8c9265daa7a1363f5a3efa4704c88a6e7f45ad19d
  resize: crop
  crop_ratio: 0.95
  interpolation: bicubic

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 6, archive: true}

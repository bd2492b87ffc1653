# This model DETECTS NOTHING until it is given trained weights: its backbone is trained on ImageNet,
# and its detection layers hold seeded values. Set `weights` below to your checkpoint or NVIDIA's,
# which was trained with the mean and std given here.
description: SSD300 (ResNet-50) for OAK-D and NCS2; detects nothing until it is given trained weights

source:
  torch:
    factory: models/ssd300.py:ssd300
    args: {classes: 81}
    files:
      backbone:
        url: hf://timm/resnet50.a1_in1k/model.safetensors
        sha256: 773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb
    # weights: checkpoints/nvidia_ssdpyt_amp_200703.pt
    untrained: >-
      this model detects nothing until it is given trained weights. Set `source.torch.weights`.

export:
  opset: 11
  exporter: torchscript
  inputs:
    image: {shape: [1, 3, 300, 300], dtype: float32}
  outputs: [boxes, scores]

surgery:
  - simplify

preprocess:
  image:
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    divide: 255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]

task: {kind: detection, decoder: ssd, classes: models/coco.txt}

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 4}

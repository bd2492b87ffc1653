description: ResNet-18, trained on ImageNet by the timm project (Apache-2.0), in INT8 for three runtimes
default: false

source:
  torch:
    factory: models/resnet18.py:resnet18
    files:
      checkpoint:
        url: hf://timm/resnet18.a1_in1k/model.safetensors
        sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612

export:
  opset: 13
  inputs:
    image: {shape: [1, 3, 224, 224]}
  outputs: [logits]

preprocess:
  image:
    feed: {color: RGB, layout: NHWC, dtype: uint8}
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
  onnx: {precision: int8, min_snr: 25}
  openvino: {precision: int8, min_snr: 25}
  tflite: {precision: int8, min_snr: 25}

# Photographs from scikit-image's data (CC0, or free of known restrictions). For your own model, take a
# hundred or more from the camera that will feed it: `samples: [photos/*.jpg]`.
calibration:
  samples:
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/astronaut.png
      sha256: 88431cd9653ccd539741b555fb0a46b61558b301d4110412b5bc28b5e3ea6cb5
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/brick.png
      sha256: 7966caf324f6ba843118d98f7a07746d22f6a343430add0233eca5f6eaaa8fcf
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/camera.png
      sha256: b0793d2adda0fa6ae899c03989482bff9a42d3d5690fc7e3648f2795d730c23a
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/coffee.png
      sha256: cc02f8ca188b167c775a7101b5d767d1e71792cf762c33d6fa15a4599b5a8de7
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/grass.png
      sha256: b6b6022426b38936c43a4ac09635cd78af074e90f42ffa8227ac8b7452d39f89
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/hubble_deep_field.jpg
      sha256: 3a19c5dd8a927a9334bb1229a6d63711b1c0c767fb27e2286e7c84a3e2c2f5f4
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/ihc.png
      sha256: f8dd1aa387ddd1f49d8ad13b50921b237df8e9b262606d258770687b0ef93cef
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/retina.jpg
      sha256: 38a07f36f27f095e818aea7b96d34202c05176d30253c66733f2e00379e9e0e6

verify:
  samples:
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/chelsea.png
      sha256: 596aa1e7cb875eb79f437e310381d26b338a81c2da23439704a73c4651e8c4bb
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/coins.png
      sha256: f8d773fc9cfa6f4d8e5942dc34d0a0788fcaed2a4fefbbed0aef5398d7ef4cba
    - url: https://github.com/scikit-image/scikit-image/raw/v0.25.2/skimage/data/rocket.jpg
      sha256: c2dd0de7c538df8d111e479619b129464d0269d0ae5fd18ca91d33a7fdfea95c

description: NVIDIA's SSD300, trained on COCO, from torch.hub
default: false

# NVIDIA's hubconf.py imports torchvision, which you install yourself.
source:
  hub: {repo: "NVIDIA/DeepLearningExamples:torchhub", model: nvidia_ssd}

export:
  opset: 11
  inputs:
    image: {shape: [1, 3, 300, 300]}
  outputs: [boxes, scores]

surgery:
  - simplify

preprocess:
  image:
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    # As it was trained. Only the demo in NVIDIA's hubconf.py scales to -1..1.
    divide: 255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]

task: {kind: detection, decoder: ssd, classes: models/coco.txt}

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 4}

description: UltraFace RFB-320, a trained face detector by Linzaer (MIT), for OAK and NCS2
default: false

source:
  onnx:
    url: https://github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB/raw/dffdddda9794a50607cba8f318507a28c1c27cab/models/onnx/version-RFB-320.onnx
    sha256: 34cd7e60aeff28744c657de7a3dc64e872d506741de66987f3426f2b79f88017

surgery:
  - simplify

preprocess:
  input:
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    mean: 127
    std: 128

task: {kind: detection, classes: [background, face], args: {iou: 0.3}}

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 4}

description: SSD300's box decoder and softmax, which ssd_boxes_myriad merges with the network
default: false

source:
  python:
    function: models/ssd_decoder.py:decoder
    args: {classes: 81}

targets:
  onnx: {}

# Needs transformers: pip install "modelbuild[detr]". How fast it runs on a device is not known.
description: DETR ResNet-50, a trained COCO detector by Facebook AI (Apache-2.0), for OAK and NCS2
default: false

source:
  torch:
    factory: models/detr.py:detr
    files:
      checkpoint:
        url: hf://facebook/detr-resnet-50/model.safetensors
        sha256: 830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81

export:
  opset: 12
  inputs:
    image: {shape: [1, 3, 320, 320]}
  outputs: [scores, boxes]

preprocess:
  image:
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    divide: 255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]

task:
  kind: detection
  decoder: detr
  classes:
    url: hf://facebook/detr-resnet-50/config.json
    sha256: e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6

targets:
  # On noise, FP16 weights move its boxes by more than verification allows. An NCS2 reads FP32 too.
  openvino: {release: "2021.4", precision: fp32}
  myriad: {shaves: 6}

# A hard port, step by step: docs/stereo.md walks through it.
description: A small stereo network with CREStereo's troubles. Its weights are seeded, so it measures no depth

source:
  torch:
    factory: models/stereo.py:stereo

export:
  opset: 12   # the first with Einsum
  inputs:
    left: {shape: [1, 3, height, width]}
    right: {shape: [1, 3, height, width]}
  outputs: [disparity]

surgery:
  - set_shapes: {left: [1, 3, 120, 160], right: [1, 3, 120, 160]}
  - simplify
  - block_mvn
  - cast_around:
      nodes: {op: [Less, Greater, Expand]}

preprocess:
  left: &camera
    feed: {color: BGR, layout: NCHW, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    mean: 127.5
    std: 127.5
  right: *camera

targets:
  onnx: {}
  myriad: {shaves: 4}

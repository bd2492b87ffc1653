# ssd_myriad with its decoder in the graph. The weights and the preprocessing are that recipe's:
# until it is given trained weights, this one detects nothing either.
extends: ssd_myriad.yaml
description: SSD300 that gives boxes and probabilities, for OAK and NCS2. It detects nothing without trained weights
default: false

surgery:
  - simplify
  - merge:
      recipe: ssd_decoder
      connect: {boxes: offsets, scores: logits}

task: {decoder: boxes}

targets:
  openvino: {precision: fp16, release: "2021.4"}   # what examples/detect_persons.py reads

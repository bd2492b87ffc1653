description: ResNet-18, trained on ImageNet by the timm project (Apache-2.0), for every target
default: false
extends: resnet18_myriad.yaml

# The first build asks you to accept the terms of Qualcomm, Rockchip and NVIDIA.
targets:
  tflite: {feed: {color: RGB, layout: NHWC}}
  ncnn: {feed: {color: RGB}}
  qnn: {soc: sm8550, feed: {color: RGB, layout: NHWC}}
  rknn: {platform: rk3588, feed: {color: RGB, layout: NHWC}}
  ethos_u: {accelerator: ethos-u55-128, sram: 2MiB, feed: {color: RGB, layout: NHWC}}
  tensorrt_rtx: {feed: {color: RGB}}

# Ethos-U is INT8. These are drawn pictures: for a product, take a hundred or more from its camera.
calibration:
  samples: [dead_leaves/]

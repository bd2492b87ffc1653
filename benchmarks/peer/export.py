"""A bare export of SSD300."""

import torch
from ssd300 import ssd300

torch.manual_seed(0)
torch.onnx.export(
    ssd300(backbone="backbone.safetensors").eval(),
    (torch.zeros(1, 3, 300, 300),),
    "exported.onnx",
    input_names=["image"],
    output_names=["boxes", "scores"],
    opset_version=11,
    dynamo=False,
)

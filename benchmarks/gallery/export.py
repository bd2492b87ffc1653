"""Exporting a network to ONNX. Only this needs torch, timm, torchvision and transformers."""

from pathlib import Path

import torch

from benchmarks.gallery.catalog import Network
from benchmarks.gallery.networks import build

TORCHSCRIPT_OPSET = 17


def export(network: Network, path: Path) -> None:
    is_dynamo = network.exporter == "dynamo"
    options = {"external_data": False} if is_dynamo else {"opset_version": TORCHSCRIPT_OPSET}
    example = tuple(map(torch.randn, network.shapes))
    names = ["x", "y"][: len(example)]
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        build(network), example, partial, input_names=names, dynamo=is_dynamo, verbose=False, **options
    )
    partial.rename(path)

"""Graphs as ONNX text, in which a name such as W8x4x3x3 stands for seeded weights of that shape.

Each graph in graphs/ is headed by its opset and the rewrites that it needs. stock_failures.txt has
those that the stock 2021.4 tools reject, stall on or get wrong; a `plain_` one must be left alone.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from modelbuild.check.verify import compare, seeded
from modelbuild.graph.run import Session
from modelbuild.targets.myriad.legalize import legalize


def _parse(text, opset=12):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    random = np.random.default_rng(0)
    for name in dict.fromkeys(re.findall(r"\bW\d+(?:x\d+)*", text)):
        weights = random.normal(0, 0.3, list(map(int, name[1:].split("x")))).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def _legalized(text, opset=12):
    """The graph legalised, once onnxruntime has shown that it gives the same results."""
    samples = seeded.of_model(_parse(text, opset))[:2]
    legal = legalize(_parse(text, opset))
    compare.check(Session(legal.model), samples, compare.FP32, "legalisation")
    return legal


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    opset: int
    rewrites: set[str]


def _cases():
    for file in sorted(Path(__file__).with_name("graphs").glob("*.txt")):
        for block in file.read_text().split("\n\n"):
            opset, rewrites, text = re.fullmatch(
                r"# opset (\d+); rewrites: (.*?)\n(.*)", block, re.S
            ).groups()
            yield Case(text.split()[0], text, int(opset), set(rewrites.split()) - {"none"})


CASES = list(_cases())


@pytest.fixture(scope="session")
def cases():
    return CASES


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(scope="session")
def parse():
    return _parse


@pytest.fixture(scope="session")
def legalized():
    return _legalized

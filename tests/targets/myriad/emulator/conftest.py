"""Blobs from the real compiler, which is given each graph as it stands, with no rewrites.

In a graph's text, a name such as W8x4x3x3 stands for seeded weights of that shape.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from modelbuild.api.step import Job
from modelbuild.engine.toolchains.invoke import invoke
from modelbuild.graph import files
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare

GRAPHS = {text.split()[0]: text for text in Path(__file__).with_name("graphs.txt").read_text().split("\n\n")}


def _parse(text):
    header = '<ir_version: 8, opset_import: ["": 12, "org.openvinotoolkit": 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    random = np.random.default_rng(0)
    for name in dict.fromkeys(re.findall(r"\bW\d+(?:x\d+)*", text)):
        weights = random.normal(0, 0.3, list(map(int, name[1:].split("x")))).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


@pytest.fixture(scope="session")
def compile_graphs(tmp_path_factory):
    def compile_(texts):
        """By name: the model, and its blob's bytes with hardware stages on (True) and off."""
        folder = tmp_path_factory.mktemp("blobs")
        models, builds = {name: _parse(text) for name, text in texts.items()}, []
        for name, model in models.items():
            files.save(model, folder / name)
            network = prepare(folder / name, folder / name / "ready", {})
            request = network.request(network.dtypes("float16"), "float16") | {"shaves": 4, "cmx_slices": 4}
            builds += [
                request | {"hardware_acceleration": on, "blob": folder / name / str(on)}
                for on in (True, False)
            ]
        reply = invoke(TOOLCHAIN, "compile", {"builds": builds}, Job({}, {}, folder, folder), 300)
        assert [error for error in reply["errors"] if error] == []
        return {
            name: (model, {on: (folder / name / str(on)).read_bytes() for on in (True, False)})
            for name, model in models.items()
        }

    return compile_


@pytest.fixture(scope="session")
def compiled(compile_graphs):
    return compile_graphs(GRAPHS)


@pytest.fixture(params=GRAPHS)
def graph(request, compiled):
    return compiled[request.param]

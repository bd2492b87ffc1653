"""graphs.txt holds what pnnx fails on, or converts wrongly, as it stands."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.check.verify import seeded
from modelbuild.graph import interface
from modelbuild.graph.lower import lower
from modelbuild.graph.run import Session
from modelbuild.targets.ncnn import param, ports
from modelbuild.targets.ncnn.model import NcnnModel
from modelbuild.targets.ncnn.operators import LACKS, TAKEN
from modelbuild.targets.ncnn.rewrites import lowered

GRAPHS = {text.split()[0]: text for text in Path(__file__).with_name("graphs.txt").read_text().split("\n\n")}


def parsed(name):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {GRAPHS[name]}')


@pytest.mark.parametrize("name", GRAPHS)
def test_the_rewritten_graph_has_only_what_pnnx_takes_and_the_same_results(name):
    sample = seeded.of_model(parsed(name))[0]
    model = lowered(lower(parsed(name), lacks=LACKS, static=True).model).model
    assert {node.op_type for node in model.graph.node} <= TAKEN
    fed = {x.name: sample.inputs[x.name].reshape(x.shape).astype("float32") for x in interface.inputs(model)}
    for output, value in Session(model)(fed).items():
        np.testing.assert_allclose(value.ravel(), sample.outputs[output].ravel(), atol=1e-5)


@pytest.mark.slow
def test_ncnn_gives_the_same_results_under_the_same_names(network):
    model, *others = (onnx.compose.add_prefix(parsed(name), f"{name}.") for name in GRAPHS)
    for other in others:
        model.graph.MergeFrom(other.graph)
    net = network(model)
    file, sample = NcnnModel(net.target("ncnn", precision="fp32").folder / "model.ncnn.param"), net.samples[0]
    results = file.run({port.name: sample.inputs[port.name].reshape(port.shape) for port in file.inputs})
    assert list(results) == [port.name for port in interface.outputs(model)]
    for name, expected in sample.outputs.items():
        np.testing.assert_allclose(results[name], expected[0] if len(expected) == 1 else expected, atol=1e-4)


@pytest.mark.slow
def test_weights_below_the_least_normal_fp16_are_kept(network):
    small = np.random.default_rng(0).normal(0, 4e-5, (2, 8, 8))
    graph = "(float[1,8,2,2] x, float[1,8] v) => (float[1,8,2,2] y, float[1,8] z) "
    net = network(graph + "{ y = Conv(x, w) z = MatMul(v, m) }", w=small[0, ..., None, None], m=small[1])
    assert net.target("ncnn").result.verification["error"] < 0.002


@pytest.mark.parametrize(
    ("port", "words"),
    [(Port("my image", "float32", [1, 3]), "`rename`"), (Port("x", "float32", [2] * 5), "at most 4 axes")],
)
def test_a_port_that_ncnn_cannot_hold_is_refused(port, words):
    with pytest.raises(BuildError, match=words):
        ports.check([port])


@pytest.mark.parametrize("text", ["", "7767517\n2 2\nInput in0 0 1 in0", "7767517\n1 1\nReLU a 1 1 in0"])
def test_a_file_that_is_cut_short_is_named(tmp_path, text):
    (path := tmp_path / "net.param").write_text(text)
    with pytest.raises(BuildError, match=r"net\.param"):
        param.read(path)

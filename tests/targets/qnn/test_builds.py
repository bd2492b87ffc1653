import json

import numpy as np
import pytest
import vendors
from projects import Project

from modelbuild.api.errors import BuildError

pytestmark = vendors.needs("qnn")

AS_STRIDED = (
    "(float[1,4,2,2] x) => (float[1,1,1,4] y) <int64[1] s = {-1}, int64[1,4,1,1] i = {0,1,2,3}> "
    "{ m = GlobalAveragePool(x) r = Reshape(m, s) g = Gather(r, i) y = Transpose<perm=[0,2,3,1]>(g) }"
)
IMAGE = (
    "(float[1,16,16,16] x) => (float[1,16,?,?] y) "
    "<int64[8] p = {0,0,3,3,0,0,3,3}, float[4] s = {1,1,1.7,0.75}> { y = %s }"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("é x") / "project")
    vendors.add_network(project)
    for name, options in {
        "half": "{}",
        "bytes": "{precision: int8, soc: QCS6490}",
        "wide": "{precision: int8, activations: int16, soc: sm8650}",
    }.items():
        project.write(f"recipes/{name}.yaml", f"extends: _net.yaml\ntargets: {{qnn: {options}}}")
    mixed = "(float[1,8] x) => (float[1,8] y) { a = Relu(x) [odd] b = Cosh(a) y = Sigmoid(b) }"
    vendors.add_graph(project, "mixed", mixed, "{qnn: }")
    project.out = project.build().ok().out
    return project


def test_each_precision_is_emulated_on_bytes_and_runs_wholly_on_the_npu(built):
    manifests = {name: built.manifest(name) for name in ("half", "bytes", "wide")}
    for name, manifest in manifests.items():
        target = manifest["targets"]["qnn"]
        assert (target["verified"], target["cost"]["cpu_operators"]) == ("emulated", [])
        assert target["files"] == [f"{name}.qnn.onnx", f"{name}.qnn.bin"]
        assert (target["inputs"][0]["dtype"], target["inputs"][0]["shape"]) == ("uint8", [1, 16, 16, 3])
    narrow, wide = (manifests[name]["verification"]["qnn"]["snr_db"] for name in ("bytes", "wide"))
    assert 25 < narrow < wide


def test_a_node_left_on_the_cpu_is_named(built):
    assert built.manifest("mixed")["targets"]["qnn"]["cost"]["cpu_operators"] == ["odd (Cosh)"]
    assert "stay on the CPU: odd (Cosh)" in built.out


def test_the_commands_open_the_published_file_and_the_bytes_repeat(built):
    file = "artifacts/half/half.qnn.onnx"
    described = json.loads(built.cli("inspect", file, "--json").ok().out)
    assert described["operators"] == {"com.microsoft.EPContext": 1}
    built.cli("run", file, "recipes/samples/0.npy", "-o", "y.npz").ok()
    assert np.load(built.root / "y.npz")["scores"].shape == (1, 8)
    assert "byte for byte." in built.cli("reproduce", "half").ok().out


def test_what_cannot_be_right_is_refused(project):
    overflow = "(float[1,8] x) => (float[1,8] y) <float k = {1000}, float m = {1000}> "
    overflow += "{ a = Add(x, k) [square] b = Mul(a, a) y = Sqrt(b) }"
    vendors.add_graph(project, "overflow", overflow, "{qnn: }")
    vendors.add_graph(project, "unknown", overflow, "{qnn: {soc: sm8555}}")
    vendors.add_graph(project, "old", overflow, "{qnn: {soc: qcs6490}}")
    project.build("--continue").fails('"b" reaches', "Closest: sm8550", "qcs6490 has no FP16")
    assert not project.artifacts()


def test_ultraface_finds_the_face(project, shared):
    photo = vendors.add_face(project, shared)
    project.write("recipes/half.yaml", "extends: _face.yaml\ntargets: {onnx: , qnn: }")
    project.write("recipes/bytes.yaml", "extends: _face.yaml\ntargets: {qnn: {precision: int8}}")
    project.build().ok()
    outputs = []
    for file in ("half/half.onnx", "half/half.qnn.onnx", "bytes/bytes.qnn.onnx"):
        project.cli("run", f"artifacts/{file}", photo, "-o", "y.npz").ok()
        outputs.append(dict(np.load(project.root / "y.npz")))
    for found, floor in zip(outputs[1:], (50, 30), strict=True):
        assert min(vendors.snr(found[name], outputs[0][name]) for name in found) > floor
        best = found["boxes"][0, found["scores"][0, :, 1].argmax()]
        np.testing.assert_allclose(best, (0.351, 0.120, 0.523, 0.340), atol=0.03)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[1,2,4,8] x) => (float[1,2,4,9] y) <int64[8] p = {0,0,0,0,0,0,0,1}, float k = {1}> "
        "{ y = Pad(x, p, k) }",
        AS_STRIDED,
        "(float[1,2,4,4] x) => (float[1,2,4,4] y) "
        "{ [gate] s = HardSigmoid<alpha=0.16666667, beta=0.5>(x) [product] y = Mul(x, s) }",
        IMAGE % "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        IMAGE % "AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
        IMAGE % 'Pad<mode="edge">(x, p)',
        IMAGE % 'Resize<mode="nearest", coordinate_transformation_mode="half_pixel">(x, , s)',
        "(float[1,1,10,8] x) => (float[1,1,4,3] y) "
        '{ y = AveragePool<kernel_shape=[4,4], strides=[3,3], auto_pad="SAME_LOWER">(x) }',
    ],
    ids=[
        *("a pad with ones", "as_strided", "a hard swish of named nodes", "a padded average"),
        *("a rounded-up average", "a pad with the edge", "a fractional resize", "one channel, strided"),
    ],
)
def test_what_the_compiler_gets_wrong_or_crashes_on_runs_rightly_on_the_npu(network, graph):
    result = network(graph, calibration=0).target("qnn").result
    assert (result.facts["cost"]["cpu_operators"], result.facts["target"]["verified"]) == ([], "emulated")


@pytest.mark.parametrize(("groups", "padding"), [(32, "pads=[4,4,4,4]"), (1, 'auto_pad="SAME_UPPER"')])
def test_a_kernel_of_9_with_a_stride_of_2_is_right(network, groups, padding):
    graph = "(float[1,32,14,14] x) => (float[1,32,7,7] y) "
    graph += f"{{ y = Conv<group={groups}, strides=[2,2], {padding}>(x, w, b) }}"
    result = network(graph, calibration=0, w=(32, 32 // groups, 9, 9), b=(32,)).target("qnn").result
    assert (result.facts["cost"]["cpu_operators"], result.verification["error"] < 2e-3) == ([], True)


@pytest.mark.parametrize("activation", ["Gelu", "Mish"])
def test_a_coarse_activation_is_replaced_before_any_layer_leaves_the_npu(network, activation):
    graph = "(float[1,8,64] x) => (float[1,8,64] y) <float k = {0.1}, float m = {-2}> "
    graph += f"{{ a = Mul(x, k)  b = Add(a, m)  c = {activation}(b)  y = Mul(c, g) }}"
    result = network(graph, opset=20, calibration=0, g=(64,)).target("qnn").result
    assert result.facts["cost"]["cpu_operators"] == [] and "too coarse" in result.notes[0]


def test_an_unrolled_gru_keeps_its_gates(network):
    graph = "(float[2,1,32] x) => (float[2,1,1,48] y) "
    graph += "{ y = GRU<hidden_size=48, linear_before_reset=1>(x, w, r, b) }"
    built = network(graph, calibration=0, w=(1, 144, 32), r=(1, 144, 48), b=(1, 288)).target("qnn")
    assert built.result.verification["error"] < 1e-2


def test_a_crash_of_the_compiler_is_traced_to_its_nodes(network, monkeypatch):
    monkeypatch.setattr("modelbuild.graph.lower.ALWAYS", [])
    with pytest.raises(BuildError, match=r'cannot compile the nodes? .*"g" \(Gather\).*crashed'):
        network(AS_STRIDED, calibration=0).target("qnn")

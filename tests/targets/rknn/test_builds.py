import json

import pytest
import vendors
from projects import Project

pytestmark = vendors.needs("rknn")

AS_PEOPLE_HAVE_IT = """
(uint8[1,8,8,3] x, float[N,4] v) => (float[1,3,8,8] y, float[N,4] z) <float k = {0.01}> {
    a = Transpose<perm = [0, 3, 1, 2]>(x)  b = Cast<to = 1>(a)  c = Mul(b, k)  y = Atan(c)
    d = Gelu(v)  e = Sign(d)  f = Asinh(v)  g = IsNaN(v)  z = Where(g, e, f)
}"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("é x") / "project")
    vendors.add_network(project)
    project.write("recipes/half.yaml", "extends: _net.yaml\ntargets: {rknn: }")
    project.write(
        "recipes/bytes.yaml", "extends: _net.yaml\ntargets: {rknn: {platform: RV1106, precision: int8}}"
    )
    vendors.add_graph(project, "odd", AS_PEOPLE_HAVE_IT, "{rknn: {platform: rk3566}}", opset=20)
    project.build().ok()
    return project


@pytest.mark.parametrize(("name", "stored"), [("half", "float16"), ("bytes", "int8")])
def test_mean_and_std_are_native_and_the_check_is_indirect(built, name, stored):
    target = built.manifest(name)["targets"]["rknn"]
    assert (target["verified"], target["reproducible"], target["files"]) == (
        "indirect",
        False,
        [f"{name}.rknn"],
    )
    assert target["inputs"] == [
        {"name": "image", "dtype": "uint8", "shape": [1, 16, 16, 3], "color": "BGR", "layout": "NHWC"}
    ]
    assert target["cost"]["cycles"] > 0
    described = json.loads(built.cli("inspect", built.artifact(name, f"{name}.rknn"), "--json").ok().out)
    assert described["inputs"] == [{"name": "image", "dtype": stored, "shape": [1, 3, 16, 16]}]
    assert [port["name"] for port in described["outputs"]] == ["features", "scores"]


def test_bytes_a_named_batch_a_new_opset_and_operators_with_no_lowering_are_rewritten(built):
    manifest = built.manifest("odd")
    assert manifest["targets"]["rknn"]["inputs"][0]["shape"] == [1, 8, 8, 3]
    assert {"cast_first", "sign"} <= {
        each["name"] for each in manifest["steps"]["rknn-lower"]["facts"]["rewrites"]
    }


def test_the_lock_and_reproduce_go_by_its_figures(built):
    built.cli("lock", "half").ok()
    assert json.loads((built.root / "modelbuild.lock").read_text())["recipes"]["half"]["artifacts"][
        "half.rknn"
    ].startswith("figures")
    assert "rknn, whose bytes vary and whose figures agree" in built.cli("reproduce", "half").ok().out


def test_an_operator_that_only_the_simulator_has_is_refused(project):
    graph = "(float[1,4,9,9] x) => (float[1,4] y) { a = Relu(x) [volume] y = Det(a) }"
    vendors.add_graph(project, "net", graph, "{rknn: }")
    vendors.add_graph(project, "stalled", graph, "{rknn: {timeout: 0.01}}")
    project.build("--continue").fails(
        "runtime lacks these nodes", "volume (Det)", "not finished after 0.01 s"
    )


def test_a_file_that_outgrows_its_source_is_announced(project, shared):
    vendors.add_face(project, shared)
    project.write("recipes/face.yaml", "extends: _face.yaml\ntargets: {rknn: {precision: int8}}")
    assert "and its source 1.3 MB" in project.build().ok().out
    assert project.manifest("face")["verification"]["rknn"]["snr_db"] > 30


def test_a_padded_max_pool_wider_than_its_input_is_not_taken_for_a_global_one(network):
    graph = "(float[1,8,4,4] x) => (float[1,8,4,4] y) { y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x) }"
    assert network(graph, calibration=0).target("rknn").result.verification["error"] < 1e-3


def test_windows_that_the_toolkit_fails_on_are_rewritten(network):
    graph = """(float[1,4,5,5] a, float[1,4,3,4,4] b)
        => (float[1,2,10,10] x, float[1,4,?,?] y, float[1,4,?,?,?] z) {
        x = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER">(a, w)
        y = MaxPool<kernel_shape=[1,1], strides=[3,3], ceil_mode=1>(a)
        z = MaxPool<kernel_shape=[2,2,2], strides=[2,2,2], ceil_mode=1>(b)
    }"""
    assert network(graph, calibration=0, w=(4, 2, 3, 3)).target("rknn").result.verification["error"] < 2e-3


def test_a_min_an_old_resize_and_a_scalar_output_build(network):
    graph = """(float[1,3,4,4] a, float[7] b) => (float[1,3,8,8] x, float y)
        <float top = {0.5}, float[0] roi = {}, float[4] twice = {1,1,2,2}> {
        low = Min(a, top)  y = ReduceSum<keepdims=0>(b)
        x = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">
            (low, roi, twice)
    }"""
    assert network(graph, opset=11, calibration=0).target("rknn").result.verification["error"] < 2e-3

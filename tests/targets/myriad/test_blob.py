"""The blob, as DepthAI reads it."""

import depthai
import numpy as np
import openvino
import pytest
from pydantic import ValidationError

from modelbuild.api.errors import BuildError
from modelbuild.targets.myriad.target import MyriadTarget

PLANAR = "g (uint8[1,3,20,32] image) => (float[1,8,18,30] y) { x = Cast<to=1>(image)  y = Conv(x, w) }"
INTERLEAVED = """g (uint8[1,20,32,3] image) => (float[1,8,18,30] y) {
    c = Cast<to=1>(image)  x = Transpose<perm=[0,3,1,2]>(c)  y = Conv(x, w) }"""
RELU = "g (float[1,3,4,6] x) => (float[1,3,4,6] y) { y = Relu(x) }"
WEIGHTS = {"w": (8, 3, 3, 3)}


def feed(layout="NCHW", dtype="uint8"):
    return {"color": "BGR", "layout": layout, "dtype": dtype}


def read(plan):
    return depthai.OpenVINO.Blob(plan.file("myriad", "model.blob"))


@pytest.fixture(scope="module")
def planar(myriad):
    return myriad(PLANAR, {"shaves": 5, "cmx_slices": 7}, weights=WEIGHTS, feeds={"image": feed()})


def test_the_blob_takes_planar_bytes_and_has_the_resources_asked_for(planar):
    loaded = read(planar)
    image, y = loaded.networkInputs["image"], loaded.networkOutputs["y"]
    assert (image.dataType.name, image.order.name, image.dims) == ("U8F", "NCHW", [32, 20, 3, 1])
    assert (y.dataType.name, y.dims) == ("FP16", [30, 18, 8, 1])
    assert (loaded.numShaves, loaded.numSlices) == (5, 7)
    assert planar.run("myriad").facts["stages"] == loaded.stageCount


def test_an_interleaved_feed_is_marked_nhwc_and_costs_no_second_transpose(myriad, planar):
    plan = myriad(INTERLEAVED, {"shaves": 5, "cmx_slices": 7}, weights=WEIGHTS, feeds={"image": feed("NHWC")})
    image = read(plan).networkInputs["image"]
    assert (image.dataType.name, image.order.name, image.dims) == ("U8F", "NHWC", [3, 32, 20, 1])
    assert read(plan).stageCount <= read(planar).stageCount + 1
    assert plan.run("myriad-verify").verification["error"] < 1e-3


def test_a_float_input_is_reported_as_the_float16_that_the_blob_takes(myriad):
    assert myriad(RELU).run("myriad").facts["target"]["inputs"][0]["dtype"] == "float16"


@pytest.mark.parametrize(
    ("feeds", "options", "types"),
    [
        ({}, {}, ("FP16", "FP16")),
        ({"x": feed(dtype="float32")}, {"output_dtype": "float32"}, ("FP32", "FP32")),
    ],
)
def test_floats_are_fp16_unless_the_recipe_says_otherwise(myriad, feeds, options, types):
    loaded = read(myriad(RELU, options, feeds=feeds))
    assert (loaded.networkInputs["x"].dataType.name, loaded.networkOutputs["y"].dataType.name) == types


def test_names_and_order_survive_into_the_blob_and_its_ir(myriad):
    plan = myriad(
        """g (float[1,8] z, float[1,8] a) => (float[1,2] top, int64[1,2] at, float[1,8] d, float[1,8] twin)
        <int64[1] k = {2}> { d = Sub(z, a)  top, at = TopK(d, k)  twin = Identity(d) }""",
        {"keep_ir": True},
    )
    types = {name: port.dataType.name for name, port in read(plan).networkOutputs.items()}
    assert types == {"top": "FP16", "at": "INT", "d": "FP16", "twin": "FP16"}

    sample = plan.samples[0]
    compiled = openvino.compile_model(
        plan.file("myriad-ir", "model.myriad.xml"), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    results = compiled([sample.inputs["z"], sample.inputs["a"]])
    for index, (name, expected) in enumerate(sample.outputs.items()):
        assert name in compiled.output(index).names
        np.testing.assert_allclose(results[index], expected, rtol=1e-5)


def test_a_first_dimension_is_not_taken_for_a_batch(myriad):
    plan = myriad("g (float[4,8] x) => (float[8,8] y) { r = Relu(x)  y = Concat<axis=0>(x, r) }")
    assert read(plan).networkOutputs["y"].dims == [8, 8]


def test_the_same_network_gives_the_same_bytes_in_another_folder(myriad, planar):
    again = myriad(PLANAR, {"shaves": 5, "cmx_slices": 7}, weights=WEIGHTS, feeds={"image": feed()})
    assert again.file("myriad", "model.blob").read_bytes() == planar.file("myriad", "model.blob").read_bytes()


def test_hardware_stages_can_be_switched_off(myriad, planar):
    plan = myriad(PLANAR, {"hardware_acceleration": False}, weights=WEIGHTS)
    has_hardware_stage = slice(104, 105)
    assert planar.file("myriad", "model.blob").read_bytes()[has_hardware_stage] == b"\1"
    assert plan.file("myriad", "model.blob").read_bytes()[has_hardware_stage] == b"\0"


def test_more_shaves_than_a_camera_leaves_free_earn_a_warning(myriad, planar):
    (warning,) = myriad(RELU, {"shaves": 16}).run("myriad").warnings
    assert "an OAK may refuse" in warning
    assert not planar.run("myriad").warnings


def test_an_input_that_the_blob_loses_is_named(myriad):
    plan = myriad("g (float[1,4] x, float[1,4] spare) => (float[1,4] y) { y = Relu(x) }")
    assert "no output depends on spare" in plan.run("myriad").warnings[0]


def test_fewer_slices_than_shaves_are_refused_before_compiling():
    with pytest.raises(ValidationError, match="set cmx_slices to 6 or more"):
        MyriadTarget.model_validate({"shaves": 6, "cmx_slices": 5})


def test_a_shape_that_the_compiler_changes_is_caught_in_the_header(myriad):
    graph = (
        "g (float[1,4,8,8] x) => (float[1,4,6,6] y) { y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x) }"
    )
    with pytest.raises(BuildError, match=r"\[1, 4, 7, 7\], not \[1, 4, 6, 6\]"):
        myriad(graph, {"legalize": False}).run("myriad")


def test_an_output_whose_size_varies_is_emulated_and_noted(myriad):
    plan = myriad("g (float[1,8] x) => (int64[2,n] y) { r = Relu(x)  y = NonZero(r) }", {"legalize": False})
    assert plan.run("myriad-verify").facts["verified"] == "emulated"
    assert "y int32[2,8] is the largest size" in plan.run("myriad").notes[0]


def upsampled(side):
    """Its scratch memory holds two tensors of 32 x side x side."""
    return f"""g (float[1,32,8,8] x) => (float[1,32,1,1] y)
        <float[0] none = {{}}, int64[4] size = {{1,32,{side},{side}}}>
        {{ big = Resize(x, none, none, size)  soft = Softmax<axis=3>(big)  y = GlobalMaxPool(soft) }}"""


def test_device_memory_is_a_cost_and_is_held_against_what_devices_have(myriad, planar):
    def compiled(side):
        # The reference is not run: it would take as much memory.
        return myriad(upsampled(side), {"legalize": False}, samples=[]).run("myriad")

    size = planar.file("myriad", "model.blob").stat().st_size
    assert size + 8 * 18 * 30 * 2 < planar.run("myriad").facts["cost"]["device_memory"] < 100_000
    (warning,) = compiled(1280).warnings
    assert "an OAK has about 341 MiB free" in warning and "200 for scratch memory" in warning
    with pytest.raises(BuildError, match=r"no OAK or NCS2 could load the blob: .* 512 for scratch memory"):
        compiled(2048)

"""IRs as a source. The step itself compares each translation with OpenVINO's run of the file."""

import re

import numpy as np
import openvino
import pytest
from openvino import opset1, opset4, opset14
from openvino import opset13 as ops
from openvino.utils.node_factory import NodeFactory

from modelbuild.api.errors import BuildError
from modelbuild.graph import interface
from modelbuild.sources.openvino import layer
from modelbuild.sources.openvino.rules import elementwise

RECIPE = "source: {openvino: net.xml}\ntargets: {onnx: }"
F = np.float32
SHAPE = (1, 4, 6, 8)


def weights(*shape):
    return np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype(F)


def steps(x):
    return ops.reshape(x, [2, 12, 8], False)


def integers(x):
    return ops.convert(ops.multiply(x, F(5)), "i32")


def positive(x):
    return ops.greater(x, F(0))


def lstm(x, direction="bidirectional", count=2):
    state, rest = weights(2, count, 3), (weights(count, 12, 8), weights(count, 12, 3), weights(count, 12))
    return ops.lstm_sequence(steps(x), state, -state, np.int32([12, 12]), *rest, 3, direction)


def gru(x, linear):
    rest = weights(1, 9, 8), weights(1, 9, 3), weights(1, 9 + 3 * linear)
    state, lengths = weights(2, 1, 3), np.int32([12, 7])
    return ops.gru_sequence(steps(x), state, lengths, *rest, 3, "forward", linear_before_reset=linear)


def loop(x):
    """A cell that runs backwards, as Model Optimizer writes it."""
    step, hidden, cell = ops.parameter([2, 1, 8], F), ops.parameter([2, 3], F), ops.parameter([2, 3], F)
    new = ops.lstm_cell(ops.squeeze(step, 1), hidden, cell, weights(12, 8), weights(12, 3), weights(12), 3)
    results = [ops.result(each) for each in (*new.outputs(), ops.unsqueeze(new.output(0), 1))]
    node = ops.tensor_iterator()
    node.set_body(openvino.Model(results, [step, hidden, cell]))
    node.set_sliced_input(step, steps(x).output(0), -1, -1, 1, 0, 1)
    for state, result in zip((hidden, cell), results, strict=False):
        node.set_merged_input(state, ops.constant(weights(2, 3)).output(0), result.output(0))
    node.get_concatenated_slices(results[2].output(0), -1, -1, 1, 0, 1)
    node.get_iter_value(results[1].output(0), -1)
    node.validate_and_infer_types()
    return node


def detections(x, **attributes):
    boxes = {"min_size": [2.0], "aspect_ratio": [1.0], "offset": 0.5, "variance": [0.1, 0.1, 0.2, 0.2]}
    priors = ops.unsqueeze(ops.prior_box(ops.constant([6, 8]), ops.constant([6, 8]), boxes), 0)
    x = ops.transpose(x, [0, 2, 3, 1])
    scores = ops.reshape(ops.softmax(ops.reshape(x, [1, 48, 4], False), 2), [1, -1], False)
    usual = {"keep_top_k": [30], "top_k": 9, "nms_threshold": 0.3, "normalized": True}
    usual |= {"confidence_threshold": 0.5, "code_type": "caffe.PriorBoxParameter.CENTER_SIZE"}
    return ops.detection_output(ops.reshape(x, [1, -1], False), scores, priors, usual | attributes)


def resized(x, mode, coordinates="half_pixel", axes=(2, 3), nearest="simple"):
    return ops.interpolate(x, F([2, 1.5]), mode, "scales", None, None, coordinates, nearest, axes=list(axes))


def interpolate_4(x):
    inputs = [x, *map(ops.constant, ([12, 16], F([2, 2]), [2, 3]))]
    return NodeFactory("opset4").create("Interpolate", inputs, {"mode": "nearest"})


ONES, ZEROS = [1, 1], [0, 0]
LAYERS = {
    "convolutions": lambda x: [
        ops.add(ops.convolution(x, weights(5, 4, 3, 3), [2, 1], [1, 0], [0, 2], [1, 2]), weights(1, 5, 1, 1)),
        ops.group_convolution(x, weights(2, 3, 2, 3, 3), [2, 2], ZEROS, ZEROS, ONES, "same_upper"),
        ops.convolution(x, weights(5, 4, 2, 2), ONES, ZEROS, ZEROS, ONES, "same_lower"),
        ops.convolution_backprop_data(x, weights(4, 3, 3, 3), [2, 2], None, ONES, ONES, output_padding=ONES),
        ops.convolution_backprop_data(x, weights(4, 3, 3, 3), [2, 2], [12, 16], auto_pad="same_upper"),
        ops.group_convolution_backprop_data(x, weights(2, 2, 3, 4, 4), [2, 2], None, ONES, ONES),
    ],
    "pools": lambda x: [
        opset1.max_pool(x, [2, 2], ZEROS, ZEROS, [3, 3], "ceil"),
        opset14.max_pool(x, [2, 2], [2, 1], ONES, ONES, [2, 3], index_element_type="i32").output(0),
        ops.avg_pool(x, [2, 2], ONES, ONES, [3, 3], False),
        ops.avg_pool(x, [2, 2], ZEROS, ZEROS, [3, 3], True, auto_pad="same_upper"),
        ops.avg_pool(x, ONES, ZEROS, ZEROS, [6, 8], True),
        *(ops.adaptive_avg_pool(x, size) for size in ([1, 1], [3, 2], [4, 3])),
        ops.adaptive_max_pool(x, [4, 3], "i32").output(0),
    ],
    "activations": lambda x: [
        *(each(x) for each in (ops.hswish, ops.hsigmoid, ops.mish, ops.swish, ops.softplus, ops.negative)),
        *(ops.gelu(x, mode) for mode in ("erf", "tanh")),
        *(ops.round(ops.multiply(x, F(9)), mode) for mode in ("half_to_even", "half_away_from_zero")),
        *(ops.prelu(x, slope) for slope in (F([0.1]), weights(4), weights(8))),
        ops.swish(x, F(1.7)),
        ops.clamp(x, -0.5, 0.25),
        ops.elu(x, 0.7),
        ops.selu(x, F([1.5]), F([1.1])),
        ops.hard_sigmoid(x, F(0.3), F(0.4)),
        ops.softmax(x, 1),
        ops.log_softmax(x, -2),
    ],
    "arithmetic": lambda x: [
        *(each(x, F(0.7)) for each in (ops.mod, ops.floor_mod, ops.squared_difference, ops.divide)),
        *(each(integers(x), np.int32(-3)) for each in (ops.mod, ops.floor_mod, ops.divide, ops.not_equal)),
        ops.select(ops.bitwise_and(positive(x), ops.less_equal(x, F(0.5))), x, F(3)),
        ops.matmul(x, weights(5, 8), False, True),
        ops.matmul(x, x, True, False),
        ops.einsum([x, x], "nchw,ndhw->ncd"),
        ops.scaled_dot_product_attention(x, x, x, causal=True),
        ops.scaled_dot_product_attention(x, x, x, ops.constant(weights(6, 6) > -0.5), ops.constant(F(0.2))),
    ],
    "sums": lambda x: [
        *(each(x, [1, -1], False) for each in (ops.reduce_sum, ops.reduce_mean, ops.reduce_l2)),
        ops.reduce_logical_and(positive(x), [1], True),
        ops.cum_sum(x, 2, True, True),
        *(ops.mvn(x, [2, 3], True, 0.1, mode) for mode in ("inside_sqrt", "outside_sqrt")),
        opset4.mvn(x, True, True, 1e-3),
        *(ops.normalize_l2(x, [1], 0.5, mode) for mode in ("add", "max")),
        *(ops.lrn(x, axes, 0.5, 0.75, 1, 3) for axes in ([1], [2, 3])),
        ops.grn(x, 0.1),
        ops.batch_norm_inference(x, weights(4), -weights(4), weights(4) / 2, weights(4) + 2, 0.01),
        ops.group_normalization(x, weights(4), -weights(4), 2, 0.01),
    ],
    "layouts": lambda x: [
        ops.squeeze(ops.unsqueeze(ops.reshape(x, [0, -1, 4], True), [-1]), [0, 3]),
        ops.transpose(x, [0, 2, 3, 1]),
        ops.split(x, -1, 2),
        ops.variadic_split(x, 2, [1, -1, 2]),
        ops.broadcast(x, [3, 4, 6, 8]),
        ops.broadcast(x, [1, 4, 2, 6, 8], [0, 1, 3, 4], "explicit"),
        *(ops.tile(x, repeats) for repeats in ([2, 1], [2, 1, 1, 2, 1])),
        *(ops.pad(x, [0, 0, 1, 2], [0, 1, 2, 0], mode) for mode in ("edge", "reflect", "symmetric")),
        ops.pad(x, [0, 0, 1, 2], [0, 1, 2, 0], "constant", F(3)),
        *(ops.depth_to_space(x, mode, 2) for mode in ("blocks_first", "depth_first")),
        *(ops.space_to_depth(x, mode, 2) for mode in ("blocks_first", "depth_first")),
        ops.shuffle_channels(x, 2, 2),
        ops.space_to_batch(x, [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 1, 1]),
        ops.batch_to_space(ops.reshape(x, [6, 2, 4, 4], False), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2]),
        ops.reorg_yolo(x, [2]),
    ],
    "indices": lambda x: [
        ops.slice(x, [4, 1], [0, 99], [-2, 3], [2, -1]),
        ops.strided_slice(x, [0, 1, 5], [0, 3, 0], [1, 1, -2], [1, 0, 0], [1, 0, 1]),
        ops.strided_slice(
            x,
            [0, 0, 0, -1],
            [1, 0, 0, 0],
            [1] * 4,
            [0] * 4,
            [0] * 4,
            [0, 0, 1, 0],
            [1, 0, 0, 1],
            [0, 1, 0, 0],
        ),
        ops.gather(x, np.int32([[3, -1], [0, 1]]), 2),
        ops.gather(steps(x), [[3, 1], [0, 7]], 1, 1),
        ops.gather_nd(x, [[0, 1], [0, 3]]),
        ops.gather_elements(x, np.ones((1, 4, 2, 8), int), 2),
        ops.scatter_update(x, [4, 1], weights(1, 4, 2, 8), 2),
        ops.scatter_nd_update(x, [[0, 2]], weights(1, 6, 8)),
        ops.scatter_elements_update(x, np.ones((1, 1, 6, 8), int), weights(1, 1, 6, 8), 1),
        ops.roll(x, [2, -3], [2, 3]),
        ops.reverse_sequence(steps(x), [5, 8], 0, 2),
        ops.one_hot(ops.abs(integers(x)), 4, F(2), F(-1), 2),
        *(ops.topk(x, count, 3, "max", order) for count in (1, 3) for order in ("value", "index")),
    ],
    "resizes": lambda x: [
        *(resized(x, mode) for mode in ("nearest", "linear", "linear_onnx", "cubic")),
        resized(x, "linear_onnx", "align_corners"),
        resized(x, "nearest", "tf_half_pixel_for_nn", nearest="floor"),
        resized(x, "linear", axes=(1, 2)),
        ops.interpolate(x, [1, 4, 9, 5], "linear_onnx", "sizes"),
        interpolate_4(x),
        opset1.interpolate(x, [9, 16], {"axes": [2, 3], "mode": "linear", "align_corners": True}),
        ops.grid_sample(x, ops.constant(weights(1, 3, 3, 2)), {"mode": "bilinear", "padding_mode": "border"}),
        ops.roi_align(x, F([[1, 1, 5, 4]]), [0], 2, 2, 2, 1.0, "avg"),
    ],
    "recurrent": lambda x: [lstm(x), lstm(x, "reverse", 1), gru(x, False), gru(x, True), loop(x)],
    "regions": lambda x: [
        ops.region_yolo(ops.reshape(x, [1, 16, 3, 4], False), 4, 3, 2, softmax, [0, 1], 1, 3, [1.0] * 4)
        for softmax in (True, False)
    ],
    "ssd": lambda x: [detections(x), detections(x, keep_top_k=[5], clip_after_nms=True)],
    "nms": lambda x: [
        ops.non_max_suppression(
            ops.reshape(x, [1, 48, 4], False), ops.reshape(x, [1, 4, 48], False), [3], F(0.3), F(0.2)
        )
    ],
    "quantized": lambda x: [
        ops.fake_quantize(x, F(-1.28), F(1.27), F(-1.28), F(1.27), 256),
        ops.fake_quantize(x, *[weights(4, 1, 1) - 2, weights(4, 1, 1) + 2] * 2, 255),
    ],
}


def save(project, layers, shape=SHAPE, fp16=False):
    x = ops.parameter(list(shape), F, name="x")
    ends = (each.outputs() if isinstance(each, openvino.Node) else [each] for each in layers(x))
    network = openvino.Model([output for outputs in ends for output in outputs], [x])
    for index, output in enumerate(network.outputs):
        output.tensor.set_names({f"y{index}"})
    (project.root / "recipes").mkdir(exist_ok=True)
    openvino.save_model(network, project.root / "recipes/net.xml", compress_to_fp16=fp16)
    return network


def small(x):
    features = ops.relu(ops.convolution(x, weights(5, 4, 3, 3), ONES, ONES, ONES, ONES), name="features")
    rows = ops.concat([ops.gather(ops.shape_of(x), [0], 0), ops.constant([-1])], 0)
    return [ops.reshape(ops.reduce_mean(features, [2, 3], True), rows, False)]


@pytest.mark.parametrize("kind", LAYERS)
def test_each_layer_gives_what_openvino_gives(project, source, kind):
    network = save(project, LAYERS[kind])
    errors = source(RECIPE).result.verification["outputs"]
    assert list(errors) == [output.any_name for output in network.outputs]
    assert max(errors.values()) < (1e-2 if kind == "quantized" else 1e-4)


def test_a_wrong_translation_fails(project, source, monkeypatch):
    save(project, lambda x: [ops.swish(x)])
    monkeypatch.setitem(layer.RULES, "Swish", elementwise.mish)
    with pytest.raises(BuildError, match='the conversion to ONNX changes the output "y0"'):
        source(RECIPE)


def test_compressed_weights_and_dynamic_sizes(project, source):
    save(project, small, (-1, 4, -1, -1), fp16=True)
    made = source(RECIPE)
    assert made(x=weights(3, 4, 5, 7))["y0"].shape == (3, 5)
    assert {tensor.data_type for tensor in made.model.graph.initializer} == {1, 7}
    assert made.model.SerializeToString() == source(RECIPE).model.SerializeToString()


def test_a_layer_with_no_translation_gets_the_line_that_cuts_before_it(project, source):
    save(project, lambda x: [ops.bucketize(ops.relu(x, name="features"), F([0, 1]), name="bins")])
    with pytest.raises(BuildError, match=r"bins \(Bucketize\)") as error:
        source(RECIPE)
    line = re.search("`(.*)`", str(error.value))[1].replace("...", "net.xml")
    made = source(f"source: {{{line}}}\ntargets: {{onnx: }}")
    assert [port.name for port in interface.outputs(made.model)] == ["features"]
    with pytest.raises(BuildError, match="Closest: features"):
        source("source: {openvino: {model: net.xml, outputs: feature}}\ntargets: {onnx: }")


def test_weights_that_are_elsewhere_or_cut_short(project, source):
    save(project, small)
    moved = (project.root / "recipes/net.bin").rename(project.root / "recipes/other.bin")
    recipe = "source: {openvino: {model: net.xml, weights: other.bin}}\ntargets: {onnx: }"
    assert source(recipe).result.verification["error"] < 1e-4
    with pytest.raises(BuildError, match=r"Name other\.xml"):
        source("source: {openvino: other.bin}")
    moved.write_bytes(moved.read_bytes()[:100])
    with pytest.raises(BuildError, match=r"cannot read net\.xml.*weights"):
        source(recipe)


@pytest.mark.slow
def test_an_ssd_keeps_its_detection_output_in_a_blob(project):
    save(project, lambda x: [detections(ops.convolution(x, weights(4, 4, 1, 1), ONES, ZEROS, ZEROS, ONES))])
    project.write("recipes/net.yaml", "source: {openvino: net.xml}\ntargets: {openvino: , myriad: }")
    project.build().ok()
    blob = project.manifest("net")["targets"]["myriad"]
    assert (blob["verified"], blob["outputs"][0]["shape"]) == ("emulated", [1, 1, 30, 7])
    assert 'type="DetectionOutput"' in project.artifact("net", "net.xml").read_text()


@pytest.mark.slow
def test_model_optimizer_s_fp16_ir_builds_for_every_target(project):
    save(project, small)
    project.write(
        "recipes/old.yaml", "source: {openvino: net.xml}\ntargets: {openvino: {release: '2021.4'}}\n"
    )
    project.build("old").ok()
    assert 'version="10"' in project.artifact("old", "old.xml").read_text()
    project.cli("new", "again", "--from", "artifacts/old/old.xml").ok()
    project.edit("recipes/again.yaml", "#   myriad", "  myriad")
    project.edit("recipes/again.yaml", "#   openvino", "  openvino")
    project.build("again").ok()
    for target in project.manifest("again")["targets"].values():
        assert [port["name"] for port in (*target["inputs"], *target["outputs"])] == ["x", "y0"]
        assert target["verified"] != "no"

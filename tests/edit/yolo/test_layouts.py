"""Each layout of a YOLO's outputs decodes to the same objects, on a small head with random weights."""

import json

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.check.tasks.decoders import yolo
from modelbuild.check.tasks.prediction import Context
from modelbuild.edit.yolo import step
from modelbuild.graph import files, interface
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import Session
from modelbuild.targets.myriad import heads, task_head

SIZE = (32, 64)
STRIDES = (8, 16, 32)
NAMES = ["ant", "bee"]


def head(kind="detection", bins=16, dims=3, gain=2, corners=False):
    rng, constants, lines = np.random.default_rng(0), {}, []
    extra = {"detection": 0, "instances": 5, "pose": 2 * dims}[kind]
    branches = {name: count for name, count in (("b", 4 * bins), ("s", 2), ("e", extra)) if count}
    for stride in STRIDES:
        window = f"[{stride}, {stride}]"
        lines.append(f"f{stride} = AveragePool <kernel_shape = {window}, strides = {window}> (images)")
    for name, count in branches.items():
        constants[f"{name}_shape"] = np.array([1, count, -1])
        for stride in STRIDES:
            constants[f"w{name}{stride}"] = rng.normal(size=(count, 3, 1, 1))
            lines.append(f"c{name}{stride} = Conv (f{stride}, w{name}{stride})")
            lines.append(f"{name}{stride} = Reshape (c{name}{stride}, {name}_shape)")
        lines.append(f"{name} = Concat <axis = 2> ({name}8, {name}16, {name}32)")
    cells = [(x, y, s) for s in STRIDES for y in range(SIZE[0] // s) for x in range(SIZE[1] // s)]
    corner, stride = np.array(cells, float).T[:2], np.array(cells, float).T[2]
    constants |= {
        "centre": corner + 0.5,
        "stride": stride,
        "half": np.array(0.5),
        "sides": np.array([1, 4, -1]),
    }
    constants |= {"by_bin": np.array([1, 4, bins, -1]), "bins": np.arange(bins * 1.0).reshape(1, -1, 1, 1)}
    weighted = """r = Reshape (b, by_bin)  t = Transpose <perm = [0, 2, 1, 3]> (r)  p = Softmax <axis = 1> (t)
        m = Conv (p, bins)  d = Reshape (m, sides)"""
    lines += [
        weighted if bins > 1 else "d = Identity (b)",
        "near, far = Split <axis = 1> (d)  low = Sub (centre, near)  high = Add (centre, far)",
        "both = Add (low, high)  middle = Mul (both, half)  size = Sub (high, low)",
        f"box = Concat <axis = 1> ({'low, high' if corners else 'middle, size'})",
        "boxes = Mul (box, stride)  scores = Sigmoid (s)",
    ]
    outputs = f"float[1, {6 + extra}, {len(cells)}] output0"
    if kind == "pose":
        constants |= {"gain": np.array(gain * 1.0), "origin": corner + (0.5 if gain == 1 else 0)}
        constants |= {"by_point": np.array([1, 2, dims, -1]), "parts": np.array([2, dims - 2])}
        lines.append("k = Reshape (e, by_point)  xy, v = Split <axis = 2> (k, parts)  seen = Sigmoid (v)")
        lines.append("g = Mul (xy, gain)  o = Add (g, origin)  px = Mul (o, stride)")
        lines.append("points = Concat <axis = 2> (px, seen)  flat = Reshape (points, e_shape)")
    if kind == "instances":
        constants["wp"] = rng.normal(size=(extra, 3, 4, 4))
        lines.append("output1 = Conv <strides = [4, 4]> (images, wp)")
        outputs += f", float[1, {extra}, 8, 16] output1"
    last = {"detection": "", "instances": ", e", "pose": ", flat"}[kind]
    lines.append(f"output0 = Concat <axis = 1> (boxes, scores{last})")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        f"head (float[1, 3, 32, 64] images) => ({outputs}) {{ {' '.join(lines)} }}"
    )
    for name, value in constants.items():
        typed = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        model.graph.initializer.append(onnx.numpy_helper.from_array(typed, name))
    return model


def relay(folder, model, layout, kind="detection", dims=3):
    task = {"kind": kind, "decoder": "yolo", "classes": NAMES, "args": {"keypoint_dims": dims}}
    task["input"] = {"size": SIZE}
    places = {name: folder / name for name in ("model", "task", "out")}
    for place in places.values():
        place.mkdir()
    files.save(model, places["model"])
    (places["task"] / "task.json").write_text(json.dumps(task))
    result = step.run(Job({"layout": layout}, places, places["out"], folder))
    return files.load(places["out"]), result, task


@pytest.mark.parametrize("layout", ["grids", "apart"])
@pytest.mark.parametrize(
    ("options", "opset"),
    [
        ({}, 12),
        ({"bins": 1}, 18),
        ({"kind": "instances"}, 17),
        ({"kind": "pose"}, 17),
        ({"kind": "pose", "dims": 2, "gain": 1}, 17),
    ],
)
def test_a_layout_gives_the_same_objects(tmp_path, layout, options, opset):
    kind, dims = options.get("kind", "detection"), options.get("dims", 3)
    old = to_opset(head(**options), opset)
    new, result, task = relay(tmp_path, old, layout, kind, dims)
    onnx.checker.check_model(new, full_check=True)
    ports = interface.outputs(new)
    assert not result.warnings and all(port.is_static for port in ports)
    assert ("yolo" if layout == "grids" else "boxes") in ports[0].name

    image = {"images": np.random.default_rng(1).normal(size=(1, 3, *SIZE)).astype(np.float32) * 8}
    context = Context(kind, SIZE, NAMES)
    expected, actual = (yolo.decode(Session(model)(image), context, 0.7, dims) for model in (old, new))
    assert len(expected.scores) > 3
    for part, value in vars(expected).items():
        if value is not None:
            np.testing.assert_allclose(getattr(actual, part), value, atol=1e-3)
    if layout == "grids":
        made = task_head.head(task, ports, has_softmax=False)
        assert made["metadata"]["strides"] == [8, 16, 32]
        assert heads.check([made], ports) == []


def test_another_head_is_left_alone_with_a_warning(tmp_path):
    new, result, _ = relay(tmp_path, head(corners=True), "grids")
    assert [port.name for port in interface.outputs(new)] == ["output0"]
    assert "DetectionNetwork cannot decode" in result.warnings[0]


def test_a_grid_holds_distances_in_cells():
    grid = np.zeros((1, 7, 4, 8), np.float32)
    grid[0, :, 1, 2] = [1, 0.5, 2, 1.5, 0.9, 0.3, 0.9]
    found = yolo.decode({"output1_yolov6r2": grid}, Context("detection", SIZE, NAMES))
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[12, 8, 36, 24]], [1])
    for_map = yolo.decode({"output1_yolov6r2": grid}, Context("detection", SIZE, NAMES, min_score=0.001))
    assert for_map.classes.tolist() == [1, 0]
    with pytest.raises(BuildError, match="names 3 classes, and the model scores 2"):
        yolo.decode({"output1_yolov6r2": grid}, Context("detection", SIZE, [*NAMES, "cat"]))


@pytest.mark.parametrize("count", [3, 42, 300])
def test_end_to_end_rows_are_not_suppressed(count):
    """42 is also the number of cells."""
    rows = np.zeros((1, count, 6), np.float32)
    rows[0, :3] = [[1, 2, 30, 20, 0.9, 1], [1, 2, 30, 21, 0.8, 1], [0, 0, 5, 5, 0.1, 0]]
    found = yolo.decode({"output0": rows}, Context("detection", SIZE, NAMES))
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[1, 2, 30, 20], [1, 2, 30, 21]], [1, 1])

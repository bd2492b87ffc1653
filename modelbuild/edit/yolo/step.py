"""The step `outputs`: a YOLO with Ultralytics' one joined output, in another layout.

The new outputs are decoded, and must give the old one. Any other graph is passed on as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.check.tasks import step as task_step
from modelbuild.check.tasks.decoders import yolo
from modelbuild.check.tasks.prediction import Context
from modelbuild.edit.yolo import branches
from modelbuild.edit.yolo.layouts import Head, Keypoints
from modelbuild.graph import files, interface, names, shapes, tidy
from modelbuild.graph.edit import Editor
from modelbuild.graph.run import Session

TOOLS = ("numpy", "onnx", "onnx-graphsurgeon", "onnxruntime")
TOLERANCE = 1e-4
"""Of each row's largest value: a score is not judged by the size of a box."""
PROTOTYPES = {"grids": "protos_output", "apart": "prototypes"}
KEYPOINT_FORMS = ((2, 0.0), (1, 0.5))
"""The gain and the origin, up to YOLO 12 and from YOLO26 on. A graph does not say which it has."""
CONSEQUENCES = {
    "grids": "DepthAI's DetectionNetwork cannot decode them",
    "apart": "INT8 may round the scores to 0, if they share an output with the boxes",
}


def step(layout: str, model: Output, task: Output) -> Step:
    return Step("outputs", run, ("task",), {"layout": layout}, {"model": model, "task": task}, TOOLS)


def run(job: Job) -> Result:
    task, layout = task_step.read(job.inputs["task"]), job.options["layout"]
    is_yolo = bool(task and task["decoder"] == "yolo")
    if task and is_yolo and (model := _relaid(job, task, layout)):
        files.save(model, job.out)
        return Result(", ".join(port.name for port in interface.outputs(model)))
    for file in job.inputs["model"].iterdir():
        (job.out / file.name).symlink_to(file)
    ports = interface.outputs(files.load_outline(job.out / files.MODEL))
    if not is_yolo or any(("yolo" if layout == "grids" else "scores") in port.name for port in ports):
        return Result("unchanged")
    cause = "the outputs are left as they are: this is not Ultralytics' head, with fixed sizes and no NMS."
    return Result("unchanged", warnings=[f"{cause} {CONSEQUENCES[layout]}."])


def _relaid(job: Job, task: Mapping[str, Any], layout: str) -> onnx.ModelProto | None:
    dims = task["args"].get("keypoint_dims", 3)
    forms = [Keypoints(dims, *form) for form in KEYPOINT_FORMS] if task["kind"] == "pose" else [None]
    for keypoints in forms:
        model = files.load(job.inputs["model"])
        old = [port.name for port in interface.outputs(model)]
        both = _with_layout(model, task, layout, keypoints)
        if both and _agrees(both[0], old, both[1], task, dims):
            return _keeping(*both)
    return None


def _with_layout(
    model: onnx.ModelProto, task: Mapping[str, Any], layout: str, keypoints: Keypoints | None
) -> tuple[onnx.ModelProto, dict[str, str]] | None:
    """The model with both its old and its new outputs, and the tensor for each new name."""
    (port,), opset = interface.inputs(model), interface.opset(model)
    if not port.is_static or port.dtype != "float32":
        return None
    editor = Editor(model)
    table, *others = sorted(editor.graph.outputs, key=lambda output: len(output.shape or ()))
    levels = branches.find(table)
    if not levels or len(others) != (task["kind"] == "instances"):
        return None
    extra = levels[0].extra
    if (extra is None) != (task["kind"] == "detection"):
        return None
    if extra is not None and keypoints and extra.shape[1] % keypoints.dims:
        return None
    head = Head(editor.builder("outputs"), opset, task["input"]["size"][0], levels, keypoints)
    made = head.grids() if layout == "grids" else head.apart()
    for tensor in made.values():
        tensor.dtype = np.dtype("float32")
    editor.graph.outputs = [*editor.graph.outputs, *made.values()]
    kept = {PROTOTYPES[layout]: others[0].name} if others else {}
    return editor.model(), {name: tensor.name for name, tensor in made.items()} | kept


def _agrees(
    model: onnx.ModelProto, old: list[str], new: Mapping[str, str], task: Mapping[str, Any], dims: int
) -> bool:
    (port,) = interface.inputs(model)
    shape = [int(dim or 1) for dim in port.shape or ()]
    values = Session(model)({port.name: np.random.default_rng(0).random(shape, np.float32)})
    context = Context(task["kind"], tuple(task["input"]["size"]))
    expected, _ = yolo.joined({name: values[name] for name in old}, context, dims)
    actual, _ = yolo.joined({name: values[tensor] for name, tensor in new.items()}, context, dims)
    allowed = TOLERANCE * np.abs(expected).max(1, keepdims=True) + 1e-6
    return actual.shape == expected.shape and bool((np.abs(actual - expected) <= allowed).all())


def _keeping(model: onnx.ModelProto, new: Mapping[str, str]) -> onnx.ModelProto:
    model.graph.ClearField("output")
    model.graph.output.extend(
        onnx.helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, None) for tensor in new.values()
    )
    tidy.tidy(model)
    unique, taken = names.fresh(model), names.everywhere(model)
    displaced = {name: unique(name) for name, tensor in new.items() if name in taken and name != tensor}
    names.rename(model.graph, displaced | {tensor: name for name, tensor in new.items()})
    shapes.infer(model)
    return model

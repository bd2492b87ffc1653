"""The source `ultralytics`. That library is the user's own install: it is called, and never required."""

import os
import zipfile
from dataclasses import replace
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.options import Location
from modelbuild.api.source import SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.engine.project_code.session import project_code
from modelbuild.graph.files import not_a_model
from modelbuild.sources import pretrained
from modelbuild.sources.pretrained import Loaded, Pretrained

KEY = ("source", "ultralytics")
KINDS = {"detect": "detection", "segment": "instances", "pose": "pose", "classify": "classification"}
LETTERBOX = {"resize": "letterbox", "pad_color": 114, "antialias": False}
ONE_TO_ONE = "one2one_"


class UltralyticsSource(Pretrained):
    """A YOLO checkpoint (v5u, v8 and later) that detects, segments, finds poses or classifies."""

    model: Location
    """Such as best.pt. Loading it runs its pickle, so use only files that you trust."""

    image_input = "images"

    def step(self, context: SourceContext) -> Step:
        return self._step(context, run, {"checkpoint": self.model.input(KEY)}, ("ultralytics",))


def run(job: Job) -> Result:
    pretrained.prepare("ultralytics", KEY)
    # The user's own settings are neither read nor changed.
    os.environ["YOLO_CONFIG_DIR"] = str(job.scratch)
    job.progress("importing ultralytics")
    import torch  # noqa: F401  (before the recording starts, which would slow it)

    # A checkpoint may name the project's own layers, and the library may be an edited copy.
    with project_code(job) as load:
        load("ultralytics:settings.update")(sync=False)
        yolo = _open(job)
        loaded = _classifier(yolo, job) if yolo.task == "classify" else _detector(yolo, job)
    result = pretrained.exported(job, loaded)
    return replace(
        result, notes=[*result.notes, "loading the checkpoint ran its pickle: use only files that you trust"]
    )


def _open(job: Job) -> Any:
    from ultralytics import YOLO

    path = job.inputs["checkpoint"]
    if not zipfile.is_zipfile(path):
        raise BuildError(str(not_a_model(path, "an Ultralytics checkpoint")), KEY)
    # Ultralytics reads a meaning into a file's name, such as "yolov5n" or "rtdetr".
    (named := job.scratch / "checkpoint.pt").symlink_to(path.absolute())
    try:
        yolo = YOLO(str(named))
    except Exception as error:  # a pickle can raise anything
        message = str(pretrained.cannot_load("Ultralytics", error, KEY))
        raise BuildError(message.replace(str(named), path.name), KEY) from None
    head = yolo.model.model[-1]
    if yolo.task not in KINDS or not (yolo.task == "classify" or hasattr(head, "cv2")):
        raise BuildError(
            f"this is a model for `{yolo.task}` with the head {type(head).__name__}, and only YOLO's "
            f"{', '.join(KINDS)} are known. Export it with Ultralytics, and use `source.onnx`.",
            KEY,
        )
    return yolo


def _classifier(yolo: Any, job: Job) -> Loaded:
    steps = getattr(getattr(yolo.model, "transforms", None), "transforms", ())
    normalize = next((step for step in steps if hasattr(step, "mean")), None)
    mean, std = (normalize.mean, normalize.std) if normalize else ([0], [1])
    shape = [_channels(yolo), *_size(yolo, job)]
    task = {"kind": "classification", "classes": _names(yolo), "resize": "crop"}
    return Loaded(_for_export(yolo), shape, ["output0"], [*map(float, mean)], [*map(float, std)], task)


def _detector(yolo: Any, job: Job) -> Loaded:
    stride, size = int(max(yolo.model.stride)), _size(yolo, job)
    fitting = [-(-side // stride) * stride for side in size]
    if job.options["size"] and size != fitting:
        raise BuildError(f"this model takes multiples of {stride}, such as {fitting}.", (*KEY, "size"))
    head = yolo.model.model[-1]
    args: dict[str, Any] = {"iou": 1.0} if _keep_one_branch(head) else {}
    if yolo.task == "pose":
        args["keypoint_dims"] = int(head.kpt_shape[1])
    head.dynamic = any(
        isinstance(dim, str) for given in job.options["inputs"].values() for dim in given["shape"][2:]
    )
    task = {"kind": KINDS[yolo.task], "classes": _names(yolo), "decoder": "yolo", "args": args} | LETTERBOX
    outputs = ["output0", "output1"] if yolo.task == "segment" else ["output0"]
    return Loaded(_for_export(yolo), [_channels(yolo), *fitting], outputs, [0.0], [1.0], task)


def _keep_one_branch(head: Any) -> bool:
    """Whether `yolo predict` runs it end to end. If so, its one-to-one branch takes the usual one's place.

    That leaves out the choice of the best 300, which few chips can make and INT8 spoils.
    """
    from ultralytics.utils import DEFAULT_CFG

    if not getattr(head, "end2end", False):
        return False
    # Later releases prefer the usual branch, unless fusing has removed it.
    is_one_to_one = DEFAULT_CFG.nms is False or head.cv2 is None
    for name, branch in list(head.named_children()):
        if is_one_to_one and name.startswith(ONE_TO_ONE):
            setattr(head, name.removeprefix(ONE_TO_ONE), branch)
            delattr(head, name)
    head.end2end = False
    return is_one_to_one


def _for_export(yolo: Any) -> Any:
    model = yolo.model.float().eval().fuse(verbose=False)
    head = model.model[-1]
    head.export, head.format, head.shape = True, "onnx", None
    for layer in model.modules():
        # One Split, where `chunk` is traced as arithmetic on shapes.
        if type(layer).__name__ in ("C2f", "C3k2", "C2fCIB") and hasattr(layer, "forward_split"):
            layer.forward = layer.forward_split
    return model.requires_grad_(False)


def _size(yolo: Any, job: Job) -> list[int]:
    size = job.options["size"] or yolo.overrides.get("imgsz", 640)
    return [size, size] if isinstance(size, int) else [size[0], size[-1]]


def _channels(yolo: Any) -> int:
    return next(layer.in_channels for layer in yolo.model.modules() if hasattr(layer, "in_channels"))


def _names(yolo: Any) -> list[str]:
    return [str(name) for _, name in sorted(yolo.names.items())]

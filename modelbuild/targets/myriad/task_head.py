"""The archive's head that follows from the task, where DepthAI has a parser for the blob's outputs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from modelbuild.api.port import Port
from modelbuild.check.tasks.classes import is_background
from modelbuild.check.tasks.prediction import MIN_SCORE, MOST_OBJECTS

YOLO_IOU = 0.7


def head(task: Mapping[str, Any], outputs: Sequence[Port], has_softmax: bool) -> dict[str, Any] | None:
    """As in config.json. `has_softmax` says that the graph ends in one."""
    names, classes = [port.name for port in outputs], task["classes"]
    shapes = {port.name: [dim for dim in port.shape or () if isinstance(dim, int)] for port in outputs}
    last = shapes[names[-1]]
    metadata: dict[str, Any]
    if task["decoder"] == "yolo" and (grids := _with(names, "yolo")) and len(shapes[grids[0]]) == 4:
        parser = "YOLO" if task["kind"] == "detection" else "YOLOExtendedParser"
        classes = classes or _numbered(shapes[grids[0]][1] - 5)
        metadata = _yolo(task, shapes)
    elif task["decoder"] == "ssd" and len(names) == 1 and last[3:] == [7]:
        classes = classes and (classes if is_background(classes[0]) else ["background", *classes])
        parser, metadata = "SSD", {"conf_threshold": MIN_SCORE}
    elif task["decoder"] == "softmax" and len(names) == 1:
        parser, metadata = "ClassificationParser", {"is_softmax": has_softmax}
        classes = classes or _numbered(math.prod(last))
    elif task["decoder"] == "masks" and len(names) == 1 and len(last) == 4 and 1 not in (last[1], last[3]):
        parser, metadata = "SegmentationParser", {}
    else:
        return None
    named = {"classes": classes, "n_classes": len(classes)} if classes else {}
    return {"parser": parser, "outputs": names, "metadata": metadata | named}


def _yolo(task: Mapping[str, Any], shapes: Mapping[str, list[int]]) -> dict[str, Any]:
    names = list(shapes)
    metadata = {
        "subtype": "yolov8",
        "yolo_outputs": _with(names, "yolo"),
        "strides": [task["input"]["size"][0] // shapes[name][2] for name in _with(names, "yolo")],
        "conf_threshold": MIN_SCORE,
        "iou_threshold": float(task["args"].get("iou", YOLO_IOU)),
        "max_det": MOST_OBJECTS,
    }
    if masks := _with(names, "masks"):
        prototypes = next(iter(_with(names, "proto")), None)
        metadata |= {"mask_outputs": masks, "protos_outputs": prototypes, "n_prototypes": shapes[masks[0]][1]}
    if keypoints := _with(names, "kpt_output"):
        metadata |= {"keypoints_outputs": keypoints, "n_keypoints": shapes[keypoints[0]][1] // 3}
    return metadata


def _with(names: Sequence[str], word: str) -> list[str]:
    return sorted(name for name in names if word in name)


def _numbered(count: int) -> list[str]:
    return list(map(str, range(count)))

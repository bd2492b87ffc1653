"""Whether DepthAI can decode a blob's outputs with an archive's heads.

The rules are read from depthai-core 3 and depthai-nodes 0.7. Both gain parsers and keys, and an application
may bring its own, so a name that is not known here is only a warning.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from modelbuild.api.errors import BuildError, Key, closest, listed
from modelbuild.api.port import Port

YOLO = ("YOLO", "YOLOExtendedParser")
SSD = ("SSD", "MOBILENET")
ONE_OUTPUT = ("ClassificationParser", "SegmentationParser")
OTHER_PARSERS = """
    ClassificationSequence Detection Embeddings FastSAM HRNet ImageOutput Keypoint LaneDetection MLSD
    MPPalmDetection MapOutput PPTextDetection RFDETR Regression SCRFD SuperAnimal XFeatMono XFeatStereo YuNet
""".split()  # noqa: SIM905
PARSERS = (*YOLO, *SSD, *ONE_OUTPUT, *(f"{name}Parser" for name in OTHER_PARSERS))
OTHER_KEYS = """
    background_class bbox classes_in_one_layer cls_num_per_lane concatenate_classes dist_thr feat_stride_fpn
    griding_num ignored_indexes input_size keypoint_labels mask_conf mask_threshold max_keypoints
    min_max_scaling num_anchors original_size output_is_bgr point_label points prompt protos_output
    remove_duplicates row_anchors scale scale_factor score_thr score_threshold skeleton_edges topk_n
""".split()  # noqa: SIM905
"""The keys of the metadata that only some parser reads."""
ANCHORED = ("yolov3", "yolov3-tiny", "yolov4", "yolov4-tiny", "yolov5", "yolov5-u", "yolov7", "yolo-p")
END_TO_END = "yolo26"
ANCHOR_FREE = """
    yolov3-u yolov3-tinyu yolov6 yolov6r1 yolov6r2 yolov8 yolov8n yolov9 yolov10 yolov11 yolov12 yolo-gold
""".split()  # noqa: SIM905
DEFAULT_STRIDES = (8, 16, 32)


class _Metadata(BaseModel):
    """The keys whose types DepthAI fixes. With another type, it cannot open the archive or build the node."""

    model_config = ConfigDict(strict=True, extra="allow")

    classes: list[str] | None = None
    n_classes: int | None = None
    conf_threshold: float | None = None
    iou_threshold: float | None = None
    max_det: int | None = None
    anchors: list[list[Annotated[list[float], Field(min_length=2, max_length=2)]]] | None = None
    strides: list[PositiveInt] | None = None
    subtype: str | None = None
    is_softmax: bool | None = None
    n_keypoints: int | None = None
    n_prototypes: int | None = None
    keypoint_label_names: list[str] | None = None
    postprocessor_path: str | None = None
    yolo_outputs: list[str] | None = None
    angles_outputs: list[str] | None = None
    keypoints_outputs: list[str] | None = None
    mask_outputs: list[str] | None = None
    boxes_outputs: str | None = None
    scores_outputs: str | None = None
    protos_outputs: str | None = None

    @property
    def class_count(self) -> int | None:
        return self.n_classes if self.classes is None else len(self.classes)


def check(heads: Sequence[Mapping[str, Any]], outputs: Sequence[Port], key: Key = ()) -> list[str]:
    """Return the warnings, or raise for a head that cannot work.

    Heads are as in config.json: `parser`, `outputs` and `metadata`. An error's key is `key`, then the head's
    index and its field.
    """
    parsers = {head["parser"] for head in heads}
    if parsers.intersection(YOLO) and parsers.intersection(SSD):
        raise BuildError("DepthAI refuses an archive with both a YOLO head and an SSD head. Keep one.", key)
    warnings = []
    for index, head in enumerate(heads):
        try:
            warnings += [f"head {index + 1} of the archive: {text}" for text in _check(head, outputs)]
        except BuildError as error:
            raise BuildError(str(error), (*key, index, *error.key)) from None
    return warnings


def _check(head: Mapping[str, Any], outputs: Sequence[Port]) -> Iterator[str]:
    parser, metadata = head["parser"], _parse(head["metadata"])
    ports = _named(head["outputs"], outputs, ("outputs",))
    for name, value in metadata:
        if name.endswith("_outputs") and value and name in _Metadata.model_fields:
            _named([value] if isinstance(value, str) else value, outputs, ("metadata", name))
    if metadata.n_classes not in (None, metadata.class_count):
        raise BuildError(
            f"n_classes is {metadata.n_classes}, but {metadata.class_count} classes are named.",
            ("metadata", "n_classes"),
        )
    if parser not in PARSERS:
        yield f'DepthAI has no parser named "{parser}". {closest(parser, PARSERS)}'
    keys = [*_Metadata.model_fields, *OTHER_KEYS]
    for name in head["metadata"]:
        if name not in keys:
            yield f'no parser of DepthAI reads the key "{name}". {closest(name, keys)}'
    for name in ("conf_threshold", "iou_threshold"):
        if not 0 <= (getattr(metadata, name) or 0) <= 1:
            yield f"{name} is {getattr(metadata, name):g}, but it is compared with numbers from 0 to 1."
    if parser in YOLO:
        yield from _yolo(metadata, _named(metadata.yolo_outputs or head["outputs"], outputs, ()))
    elif parser in SSD:
        _ssd(ports)
    elif parser in ONE_OUTPUT:
        yield from _one_output(parser, metadata, ports)


def _parse(metadata: Mapping[str, Any]) -> _Metadata:
    # DepthAI takes 80.0 for 80.
    whole = {key: int(x) for key, x in metadata.items() if isinstance(x, float) and x.is_integer()}
    try:
        return _Metadata.model_validate({**metadata, **whole})
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = first["loc"][0], first["msg"].lower()
        if name == "anchors":
            reason = "give a list of [width, height] pairs for each output, as in [[[10, 13], [16, 30]], ...]"
        raise BuildError(f"DepthAI cannot read this `{name}`: {reason}.", ("metadata", name)) from None


def _named(names: Sequence[str], outputs: Sequence[Port], key: Key) -> list[Port]:
    ports = {port.name: port for port in outputs}
    for name in names:
        if name not in ports:
            raise BuildError(f'no output is named "{name}". {closest(name, ports)}', key)
    return [ports[name] for name in names]


def _dims(port: Port) -> list[int]:
    return [dim for dim in port.shape or () if isinstance(dim, int)]


def _yolo(metadata: _Metadata, ports: list[Port]) -> Iterator[str]:
    """DepthAI pairs the outputs, sorted by name, with the strides and the anchors."""
    grids = sorted((port for port in ports if "yolo" in port.name), key=lambda port: port.name)
    if not grids:
        raise BuildError(
            'the YOLO parser reads only outputs with "yolo" in their names, one [1, 5 + classes, H, W] for '
            f"each stride, such as output1_yolov6r2. This head has {listed(map(str, ports))}.",
            ("outputs",),
        )
    subtype, subtypes = (metadata.subtype or "yolov8").lower(), (*ANCHORED, *ANCHOR_FREE, END_TO_END)
    if subtype not in subtypes:
        yield f'DepthAI has no YOLO subtype "{metadata.subtype}". {closest(subtype, subtypes)}'
    if metadata.class_count is None:
        yield "the YOLO parser needs the number of classes. Give the head its `classes`."
    for name in ("anchors", "strides"):
        given = getattr(metadata, name) or []
        is_needed = name == "anchors" and subtype in ANCHORED
        if (given or is_needed) and len(given) != len(grids) and subtype != END_TO_END:
            raise BuildError(
                f"`{name}` needs an entry for each of the {len(grids)} YOLO outputs, and has {len(given)}.",
                ("metadata", name),
            )
    for index, port in enumerate(grids):
        boxes = len(metadata.anchors[index]) if metadata.anchors and subtype != END_TO_END else 1
        _yolo_shape(port, boxes, metadata.class_count, rank=3 if subtype == END_TO_END else 4)
    if subtype != END_TO_END and not metadata.strides and len(grids) != len(DEFAULT_STRIDES):
        yield f"DepthAI assumes the strides 8, 16 and 32. Give `strides` for these {len(grids)} YOLO outputs."


def _yolo_shape(port: Port, boxes: int, classes: int | None, rank: int) -> None:
    """The channels may come first or last."""
    dims = _dims(port)
    if len(dims) != rank:
        form = "[1, 5 + classes, H, W] for each stride" if rank == 4 else "[1, boxes, 5 + classes]"
        raise BuildError(f"the YOLO parser reads {form}, and cannot decode {port}.", ("outputs",))
    if classes is not None and boxes * (5 + classes) not in (dims[1], dims[-1]):
        anchors = f" and {boxes} anchors" if boxes != 1 else ""
        raise BuildError(
            f"with {classes} classes{anchors}, the YOLO parser reads {boxes * (5 + classes)} channels, "
            f"but the output is {port}.",
            ("classes",),
        )


def _ssd(ports: list[Port]) -> None:
    if not any(_dims(port)[-1:] == [7] or _is_flat_rows(_dims(port)) for port in ports):
        raise BuildError(
            "the SSD parser reads one output with rows of 7 numbers (image, class, score and four corners), "
            f"as DetectionOutput writes them. This head has {listed(map(str, ports))}.",
            ("outputs",),
        )


def _is_flat_rows(dims: list[int]) -> bool:
    return math.prod(dims) == max(dims, default=1) and math.prod(dims) % 7 == 0


def _one_output(parser: str, metadata: _Metadata, ports: list[Port]) -> Iterator[str]:
    if len(ports) != 1:
        names = listed(port.name for port in ports)
        raise BuildError(f"{parser} reads one output. Name it in `outputs`: one of {names}.", ("outputs",))
    dims, count = _dims(ports[0]), metadata.class_count
    if parser == "ClassificationParser":
        if count is None:
            yield "ClassificationParser needs the classes' names. Give the head its `classes`."
        elif count != math.prod(dims):
            raise BuildError(
                f"the head has {count} classes, but {ports[0]} holds {math.prod(dims)} scores.", ("classes",)
            )
    elif len(dims) not in (3, 4):
        raise BuildError(f"{parser} reads an image of scores, and cannot decode {ports[0]}.", ("outputs",))
    # One channel is a mask or the classes' numbers, and the background may have a channel but no name.
    elif count is not None and not {dims[-3], dims[-1]} & {1, count, count + 1}:
        raise BuildError(f"the head has {count} classes, but the output is {ports[0]}.", ("classes",))

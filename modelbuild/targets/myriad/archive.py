"""The NN Archive that DepthAI v3 loads: a blob or a superblob, and a config.json that describes it."""

from __future__ import annotations

import io
import json
import lzma
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from rich import filesize

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Many, Options, Plain, ProjectPath
from modelbuild.api.port import Port
from modelbuild.api.scalar import plain
from modelbuild.api.step import File, Input, Job, Output, Result, Step
from modelbuild.api.target import Upstream
from modelbuild.check.tasks import step as task_step
from modelbuild.check.verify.frames import FRAMES
from modelbuild.graph import files, interface
from modelbuild.targets.myriad import heads, superblob, task_head
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.network import Feeds, image_layout

FILE = "model.rvc2.tar.xz"
KEY = ("targets", "myriad", "archive")
FRAME_TYPES = {"uint8": ("888", "GRAY8"), "float16": ("F16F16F16", "GRAYF16")}
"""For a feed's dtype: the middle of a colour frame type's name, and the grey type. float32 has none."""


class Head(Options):
    """How DepthAI decodes some of the outputs."""

    parser: Annotated[str, Field(min_length=1)]
    """Such as YOLO, SSD or ClassificationParser."""
    outputs: Many[str] | None = None
    """The outputs that it reads. By default, all."""
    classes: list[str] | ProjectPath | None = None
    """The class names, or a text file with one on each line."""
    metadata: dict[str, Plain] = {}
    """The parser's other settings, such as conf_threshold."""


class Archive(Options):
    """An NN Archive."""

    heads: Many[Head] = []
    """The decoders that DepthAI sets up for the outputs. By default, the one that suits the `task`."""

    def step(self, upstream: Upstream, packed: Output) -> Step:
        inputs: dict[str, Input] = {"packed": packed, "source": upstream.model}
        for index, head in enumerate(self.heads):
            if isinstance(head.classes, str):
                inputs[f"classes-{index}"] = File(head.classes, (*KEY, "heads", index, "classes"))
        if upstream.task and "heads" not in self.model_fields_set:
            inputs["task"] = upstream.task
        options = self.plain() | {"name": upstream.name, "feeds": upstream.feeds}
        return Step("archive", run, KEY, options, inputs, publish=(FILE,))


def _true_is_default(value: Any) -> Any:
    return {} if plain(value) is True else value


ArchiveOption = Annotated[
    Archive | None, BeforeValidator(_true_is_default, json_schema_input_type=Archive | bool | None)
]


def run(job: Job) -> Result:
    (packed,) = job.inputs["packed"].glob("model.*blob")
    data = packed.read_bytes()
    header = reader.read(superblob.base(data) if packed.name == superblob.FILE else data)
    source = files.load_outline(job.inputs["source"] / files.MODEL)
    name, feeds = job.options["name"], job.options["feeds"]
    member = name + packed.suffix
    inputs = [
        _input(port, feeds)
        for port in _ordered([each.port for each in header.inputs], interface.inputs(source))
    ]
    outputs = _ordered([each.port for each in header.outputs], interface.outputs(source))
    decoders = [_head(job, index, outputs) for index in range(len(job.options["heads"]))]
    notes: list[str] = []
    key: Key = (*KEY, "heads")
    if "task" in job.inputs and (task := task_step.read(job.inputs["task"])):
        if made := task_head.head(task, outputs, _ends_in_softmax(source)):
            decoders, key = [made], KEY
        else:
            notes.append("DepthAI has no parser for these outputs, so the archive has no head")
    warnings = heads.check(decoders, outputs, key)
    model = {
        "metadata": {"name": name, "path": member, "precision": "float16"},
        "inputs": inputs,
        "outputs": [{"name": port.name, "dtype": port.dtype, "shape": port.shape} for port in outputs],
        "heads": decoders,
    }
    config = json.dumps({"config_version": "1.0", "model": model}, indent=2).encode()
    _write(job.out / FILE, {"config.json": config, member: data})
    frames = {
        entry["name"]: entry["preprocessing"].get("dai_type")
        for entry in inputs
        if len(entry["shape"]) == 4 and feeds.get(entry["name"], {}).get("color") not in FRAMES
    }
    warnings += [
        f'the archive names no frame type for "{name}", so DepthAI cannot feed it from a camera. '
        "For that, give it a `feed` with a `color` and `dtype: uint8`."
        for name, frame in frames.items()
        if not frame
    ]
    described = "".join(f", {name} as {frame}" for name, frame in frames.items() if frame)
    described += "".join(f", {head['parser']} head" for head in decoders if "task" in job.inputs)
    size = (job.out / FILE).stat().st_size
    return Result(f"{filesize.decimal(size)}{described}", notes, warnings, facts={"frame_types": frames})


def _ends_in_softmax(model: onnx.ModelProto) -> bool:
    tensor = model.graph.output[0].name
    for node in reversed(model.graph.node):
        if tensor in node.output:
            if node.op_type not in ("Reshape", "Flatten", "Squeeze", "Identity", "Cast"):
                return node.op_type == "Softmax"
            tensor = node.input[0]
    return False


def _ordered(ports: list[Port], model: list[Port]) -> list[Port]:
    """A blob sorts its ports by name."""
    order = [port.name for port in model]
    return sorted(ports, key=lambda port: order.index(port.name))


def _input(port: Port, feeds: Feeds) -> dict[str, Any]:
    entry = {"name": port.name, "dtype": port.dtype, "shape": port.shape}
    layout = image_layout(port, feeds)
    if layout is None or feeds[port.name].get("color") in FRAMES:
        return entry | {"input_type": "raw", "preprocessing": {}}
    channels = dict(zip(layout, port.shape or (), strict=True))["C"]
    assert isinstance(channels, int)
    # The real mean and scale are inside the network. Other tools would apply these a second time.
    preprocessing: dict[str, Any] = {"mean": [0] * channels, "scale": [1] * channels}
    color = "GRAY" if channels == 1 else feeds[port.name].get("color")
    if color and port.dtype in FRAME_TYPES:
        depth, grey = FRAME_TYPES[port.dtype]
        preprocessing["dai_type"] = (
            grey if channels == 1 else color + depth + ("p" if layout == "NCHW" else "i")
        )
    return entry | {"input_type": "image", "layout": layout, "preprocessing": preprocessing}


def _head(job: Job, index: int, outputs: list[Port]) -> dict[str, Any]:
    head = job.options["heads"][index]
    key: Key = (*KEY, "heads", index)
    names = [port.name for port in outputs]
    metadata = dict(head["metadata"])
    classes = head.get("classes")
    if isinstance(classes, str):
        classes = _lines(job.inputs[f"classes-{index}"], (*key, "classes"))
    if classes is not None:
        # DepthAI refuses a count that differs from the names'.
        metadata |= {"classes": classes, "n_classes": len(classes)}
    return {"parser": head["parser"], "outputs": head.get("outputs", names), "metadata": metadata}


def _lines(path: Path, key: Key) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise BuildError("the class names are not UTF-8 text. Write one name on each line.", key) from None
    return [line.strip() for line in lines if line.strip()]


def _write(path: Path, members: Mapping[str, bytes]) -> None:
    # FP16 weights hold no repeats, so the shortest search for them costs no size.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 4096, "depth": 1}]
    with lzma.open(path, "wb", filters=filters) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))

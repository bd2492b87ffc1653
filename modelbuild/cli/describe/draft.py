"""A first recipe for an existing model.

What the file says is filled in. What only its training knows (colour order, mean, std) is left as a
question mark inside a comment, which fails validation if it is uncommented unanswered.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, printable
from modelbuild.api.port import Port
from modelbuild.cli.describe import text

SCHEMA_LINE = "# yaml-language-server: $schema=../modelbuild.schema.json"


def recipe(model: Description, path: str) -> str:
    """`path` leads from the recipe's file to the model."""
    sections = [
        [
            SCHEMA_LINE,
            "## To use a line that starts with one #, remove the `# ` and answer each ?.",
        ],
        [*_ports("Inputs", model.inputs), *_ports("Outputs", model.outputs), *_source(model, path)],
        list(_surgery(model)),
        list(_preprocess(model.inputs)),
        [
            "targets:",
            "  onnx: {}",
            "#   openvino: {precision: fp16}",
            "#   myriad: {shaves: 4}",
            "#   tflite: {precision: fp32}",
        ],
        ["## Without samples, each artifact is verified on seeded noise.", "# verify: {samples: ['?']}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _ports(title: str, ports: Sequence[Port]) -> list[str]:
    return [f"## {title}:", *(f"##   {printable(text.tensor(port))}" for port in ports)] if ports else []


def _source(model: Description, path: str) -> Iterator[str]:
    yield "source:"
    if model.kind in ("onnx", "openvino", "tflite", "torchscript"):
        yield f"  {model.kind}: {_yaml(path)}"
        if model.kind == "torchscript" and (shapeless := [p for p in model.inputs if p.shape is None]):
            yield "## The file does not record its inputs, and cannot be built without."
            yield from ("# export:", "#   inputs:")
            yield from (f"#     {_yaml(port.name)}: {{shape: ['?']}}" for port in shapeless)
    elif model.kind in ("tensorflow", "saved_model", "keras"):
        yield "  tensorflow:"
        yield f"    graph: {_yaml(path)}"
        if model.kind == "tensorflow":
            yield f"    inputs: {_yaml([port.name for port in model.inputs])}"
            yield f"    outputs: {_yaml([port.name for port in model.outputs])}"
        if shapeless := [port for port in model.inputs if port.shape is None]:
            yield "## The model declares no shape for these inputs, and cannot be built without."
            yield "#     shapes:"
            yield from (f"#       {_yaml(port.name)}: ['?']" for port in shapeless)
    else:
        raise BuildError("a recipe cannot start from a compiled model. Give the one that it was made of.")


def _surgery(model: Description) -> Iterator[str]:
    dynamic = [port for port in model.inputs if not port.is_static]
    if dynamic:
        yield "## A blob needs fixed shapes."
    yield "# surgery:"
    if dynamic:
        yield "#   - set_shapes:"
    for port in dynamic:
        dims = ["?" if not isinstance(dim, int) else str(dim) for dim in port.shape or [None]]
        yield f"#       {_yaml(port.name)}: [{', '.join(dims)}]"
    yield "#   - simplify"


def _preprocess(inputs: Sequence[Port]) -> Iterator[str]:
    images = [(port, layout) for port in inputs if (layout := _layout(port))]
    if not images:
        return
    yield "## Preprocessing goes inside each artifact. The network gets (x / divide - mean) / std."
    yield "## `feed` is what the application sends, and `model` what the network was trained on."
    yield "## color: RGB, BGR or GRAY. layout: NCHW or NHWC."
    yield "## No model file records its colour order, mean or std: look in the code that trained it."
    yield "# preprocess:"
    for port, layout in images:
        yield f"#   {_yaml(port.name)}:"
        yield "#     feed: {color: '?', layout: '?', dtype: uint8}"
        yield f"#     model: {{color: '?', layout: {layout}}}"
        yield from (f"#     {key}: '?'" for key in ("divide", "mean", "std"))


def _layout(port: Port) -> str | None:
    """The layout of an input that may be an image, or a question mark if its shape fits both."""
    if port.shape is None or len(port.shape) != 4:
        return None
    fitting = [layout for layout in ("NCHW", "NHWC") if port.shape[layout.index("C")] in (1, 3)]
    return "'?'" if len(fitting) > 1 else next(iter(fitting), None)


def _yaml(value: Any) -> str:
    """On one line, quoted where YAML needs it."""
    items = value if isinstance(value, list) else [value]
    style = None if all(item.isprintable() for item in items) else '"'
    flow = yaml.safe_dump(
        items, default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf
    )
    return flow.strip() if isinstance(value, list) else flow.strip()[1:-1]

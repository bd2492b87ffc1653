"""Why OpenVINO 2021.4 failed: the user's own nodes, the cause in a sentence, and what to try."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from modelbuild.api.errors import listed
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.engine.toolchains.invoke import ToolError, ToolTimeout
from modelbuild.graph import files, shapes
from modelbuild.graph.varying import varying
from modelbuild.targets.myriad import probe
from modelbuild.targets.myriad.origin import Origins, label

ON_THE_HOST = "Replace it (`replace`), or end the network before it (`extract`) and do the rest on the host."
UNSUPPORTED = "the Myriad X has no such operator"
UNKNOWN = "OpenVINO 2021.4 does not know this operator"
VARYING = "a shape here depends on the data, and the compiler must know it beforehand"
CAUSES = (
    (r"unsupported layer type", UNSUPPORTED, ON_THE_HOST),
    (
        r"does not support the following ONNX op|no registered \"infer\"|cannot be converted to Inference",
        UNKNOWN,
        ON_THE_HOST,
    ),
    (
        r"input type of a loop|TensorIterator",
        "the Myriad X cannot run this loop",
        "Export it with a fixed number of rounds, traced and not scripted, so that it is unrolled.",
    ),
    (r"node not found in graph cache", "OpenVINO 2021.4 misreads this operator", ON_THE_HOST),
    (
        r"mvn\.cpp|front\.LayerNorm",
        "it is part of a normalisation, which this release fuses into an MVN of a form that it cannot handle",
        "Add the surgery step `block_mvn`.",
    ),
    (
        r"types check error: .* has type S32",
        "the Myriad X has this operator for floats only",
        "Add the surgery step `cast_around` for it; FP16 holds integers exactly up to 2048.",
    ),
    (
        r"constant kernel|[Ww]eights are empty",
        "its weights are computed, and the Myriad X needs constant ones",
        "Write it as a MatMul, or compute the weights before the export.",
    ),
    (
        r"only 3D and 4D|dimensions number should be|data orders only|duplicateData error",
        "the Myriad X does not have this operator for tensors of this rank",
        "Reshape its input to rank 4, or work on one slice at a time.",
    ),
    (
        r"supports 'nearest' and 'linear'",
        "the Myriad X resizes only in the modes nearest and linear",
        "Change its `mode` with `set_attribute`.",
    ),
    (
        r"zero dimension",
        "a tensor here is empty, and OpenVINO 2021.4 takes none that is",
        "Give the input a size above 0 with `set_shapes`, or take the node out with `replace`.",
    ),
    (
        r"[Dd]ynamic (dim|shape|output|rank|node)|is_static|Not all output shapes were inferred",
        VARYING,
        "Fix the size with `set_shapes`, or end the network before it (`extract`).",
    ),
    (
        r"CMX|[Cc]an ?not allocate|[Cc]ould not allocate",
        "it does not fit the on-chip memory",
        "Try more `shaves` and `cmx_slices`, a smaller input, or `hardware_acceleration: false`.",
    ),
)
"""A pattern in a tool's error, what it means, and what to try."""
WRAPPERS = r"\S+\.[ch]pp:\d+:?|running replacer .*?>\)\"?:|Original exception message:"
"""What each level of a tool puts in front of an error. The text after the last says most."""
FILLER = r"\[ \w+ \]|Failed to compile layer \S+|While validating .*?':|(For more info|It can happen due).*"
MANY_ROWS = 256
"""A product with a constant matrix that has more rows than this can stall the compiler."""

Finding: TypeAlias = "tuple[onnx.NodeProto | None, str]"
"""A node of the network that the tool was given, and the tool's error."""


def rejection(job: Job, error: str, what: str) -> Rejection:
    """For the compiler's `error` on `what`, together with every other node that it would reject next."""
    cause, named = explain(error)[0], named_in(error, job)
    job.progress("looking for every node that the compiler rejects")
    alone = probe.rejected(job, files.load(job.inputs["model"]))
    # A node that fails alone in another way may be fused with its neighbours in the whole network.
    found: list[Finding] = [
        (node, other) for node, other in alone if explain(other)[0] in (cause, UNSUPPORTED, UNKNOWN)
    ]
    if all(explain(other)[0] != cause for _, other in found):
        found = [*alone] if alone and named is None else [(named, error), *found]
    operators = re.findall(r'layer type "(\w+)"', error)
    return report(job, f"the Myriad compiler rejects {what}", found, " ".join([cause, *operators]))


def interruption(job: Job, error: ToolError) -> Rejection:
    """For a compiler that crashed, or was stopped at its time limit."""
    lines = [str(error)]
    if isinstance(error, ToolTimeout):
        origins = Origins(job.inputs["source"])
        products = _long_products(files.load(job.inputs["model"]))
        if suspects := dict.fromkeys(label(origins.of(node)) for node in products):
            lines.append(f"A Linear layer over many rows stalls it, such as {listed(suspects, 3)}.")
        lines.append(
            "Raise `timeout`, or try `hardware_acceleration: false`, which compiles faster and "
            "gives up the device's convolution engine."
        )
    return Rejection("\n".join([*lines, *last_lines(job)]), type(error).__name__)


def report(job: Job, headline: str, found: Iterable[Finding], cause: str) -> Rejection:
    origins = Origins(job.inputs["source"])
    groups: dict[tuple[str, tuple[str, str]], dict[str, None]] = defaultdict(dict)
    for node, error in found:
        source = node and origins.of(node)
        name = label(source) if source else "at a node that the tool does not name"
        reason = explain(error)
        groups[source.op_type if source and reason[0] != VARYING else "", reason][name] = None
    lines = [f"{headline}:"]
    lines += [
        f"- {listed(names, 3)}: {why}. {advice}".rstrip() for (_, (why, advice)), names in groups.items()
    ]
    return Rejection("\n".join([*lines, *last_lines(job)]), cause)


def last_lines(job: Job) -> list[str]:
    rewrites = "Without `legalize: false`, modelbuild rewrites most of what these tools fail on."
    return [REDUCE] if job.options["legalize"] else [rewrites, REDUCE]


def explain(error: str) -> tuple[str, str]:
    """The cause and the advice. An error that is not known is quoted, without what varies in it."""
    for pattern, cause, advice in CAUSES:
        if re.search(pattern, error):
            return cause, advice
    words = re.split(WRAPPERS, error)[-1]
    words = re.sub(FILLER, "", words, flags=re.DOTALL)
    words = re.sub(r"(?<![\w<])/(?:[^\s/]+/){3,}\S*| at 0x\w+", "", words)
    return f"the tool says: {' '.join(words.split())[:300].rstrip('.')}", ON_THE_HOST


def named_in(error: str, job: Job) -> onnx.NodeProto | None:
    """The first node that `error` names. The importer calls a layer by its output."""
    origins = Origins(job.inputs["model"])
    quoted = re.findall(r"(?:layer|node|name) [\"']([^\"'<]+)[\"']|<Node\(\w+\): (.+?)>", error)
    bare = re.findall(r"(?:layer:?|[Nn]ode|stage|duplicating) (\S+)|(\S+) of type", error)
    unread = re.findall(r"(\S+) node not found|Engine IR: \w+ \(\d+\) (\S+)", error)
    names = ["".join(match) for match in (*unread, *quoted, *bare)]
    return next(filter(None, [*map(origins.find, names), *map(origins.guess, names)]), None)


def _long_products(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    shapes.infer(model)
    live = varying(model)
    rows = {
        port.name: math.prod(dim for dim in (port.shape or [])[:-1] if isinstance(dim, int))
        for port in map(Port.of, (*model.graph.input, *model.graph.value_info))
    }
    return [
        node
        for node in model.graph.node
        if node.op_type in ("MatMul", "Gemm")
        and node.input[1] not in live
        and rows.get(node.input[0], 0) > MANY_ROWS
    ]

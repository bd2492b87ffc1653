"""Naming the nodes that a converter fails on, where it names none."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job
from modelbuild.check.reduce.search import smallest
from modelbuild.check.reduce.subgraph import Cutter
from modelbuild.check.reduce.trial import IS_SEARCHING, Rejection
from modelbuild.check.verify import samples
from modelbuild.graph import files
from modelbuild.graph.run import RunError


def culprits(job: Job, failure: Rejection, convert: Callable[[onnx.ModelProto, Job], object]) -> str:
    """The fewest nodes of the input `model` on which `convert` fails alike. Empty if there is no search."""
    if IS_SEARCHING.get():
        return ""
    job.progress("looking for the node that it fails on")
    trial = replace(job, out=Path(tempfile.mkdtemp(dir=job.scratch)))
    try:
        cutter = Cutter(files.load(job.inputs["model"]), next(samples.stream(job.inputs["reference"])).inputs)
    except RunError:
        return ""

    def still_fails(nodes: list[onnx.NodeProto]) -> bool:
        try:
            if part := cutter.cut(nodes):
                convert(part[0], trial)
        except BuildError as error:
            return isinstance(error, Rejection) and str(error) == str(failure)
        return False

    return named(smallest(cutter.nodes, still_fails))


def named(nodes: Sequence[onnx.NodeProto]) -> str:
    names = [f'"{node.name or node.output[0]}" ({node.op_type})' for node in nodes]
    return f"the node{'s' * (len(names) > 1)} {listed(names)}"

"""Compiling cases, and judging their blobs."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from benchmarks.sweep.cases import TOLERANCE, Case, error
from modelbuild.api.errors import BuildError, Unsupported
from modelbuild.api.step import Job
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.emulator.machine import Emulator
from modelbuild.targets.myriad.legalize import legalize
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare

FAULTS = ("wrong", "same blob as its twin")


@dataclass(frozen=True)
class Finding:
    case: Case
    hardware: bool
    verdict: str
    """right, rejected, not judged, or one of FAULTS."""
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.case.name}, hardware {'on' if self.hardware else 'off'}: {self.verdict} {self.detail}"


def compile_all(cases: list[Case], folder: Path, rewrite: Any = legalize) -> None:
    """Fill in the cases' blobs. `rewrite` may be None."""
    pending = []
    for index, case in enumerate(cases):
        model, place = onnx.ModelProto.FromString(case.model.SerializeToString()), folder / str(index)
        try:
            files.save(rewrite(model).model if rewrite else model, place)
        except BuildError as failure:
            case.blobs = dict.fromkeys((True, False), str(failure))
            continue
        network = prepare(place, place / "ready", {})
        request = network.request(network.dtypes("float16"), "float16") | {"shaves": 4, "cmx_slices": 4}
        for on in (True, False):
            pending.append((case, request | {"hardware_acceleration": on, "blob": place / f"{on}.blob"}))
    _compile(pending, Job({}, {}, folder, folder))


def _compile(pending: list[tuple[Case, dict[str, Any]]], job: Job) -> None:
    """In one process, unless a graph crashes it: then that graph is found by halving."""
    try:
        builds = [request for _, request in pending]
        errors = invoke(TOOLCHAIN, "compile", {"builds": builds}, job, 60 + len(builds))["errors"]
    except ToolError as crash:
        errors = [None if request["blob"].exists() else str(crash) for _, request in pending]
        left = [each for each, failure in zip(pending, errors, strict=True) if failure]
        if len(pending) > 1:
            _record(pending, errors)
            for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
                _compile(half, job)
            return
    _record(pending, errors)


def _record(pending: list[tuple[Case, dict[str, Any]]], errors: list[Any]) -> None:
    for (case, request), failure in zip(pending, errors, strict=True):
        case.blobs[request["hardware_acceleration"]] = failure or request["blob"].read_bytes()


def judge(case: Case, hardware: bool) -> Finding:
    blob = case.blobs[hardware]
    if isinstance(blob, str):
        return Finding(case, hardware, "rejected", " ".join(blob.split())[-160:])
    if case.twin and case.twin.blobs[hardware] == blob:
        return Finding(case, hardware, "same blob as its twin")
    try:
        emulator = Emulator(reader.read(blob))
        # The compiler drops an input that nothing reads.
        results = [next(iter(emulator.run(each, rounding=False).values())) for each in case.inputs]
    except Unsupported as reason:
        return Finding(case, hardware, "not judged", str(reason)[-160:])
    except BuildError as reason:
        return Finding(case, hardware, "wrong", str(reason))
    errors = list(map(error, results, case.results))
    verdict = "right" if max(errors) <= TOLERANCE else "wrong"
    return Finding(case, hardware, verdict, ", ".join(f"{each:.2g}" for each in errors))


def sweep(cases: list[Case], rewrite: Any = legalize) -> list[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        compile_all(cases, Path(folder), rewrite)
    return [judge(case, hardware) for case in cases for hardware in (True, False)]

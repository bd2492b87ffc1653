"""The step that builds the .rknn file, and checks the toolkit's simulation of it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich import filesize

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np, onnx
from modelbuild.api.model import Tensors
from modelbuild.api.step import Job, Result
from modelbuild.check import artifact
from modelbuild.check.int8 import held_back
from modelbuild.check.reduce.culprits import culprits
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify import samples
from modelbuild.check.verify.samples import Runner, Sample
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError, ToolTimeout
from modelbuild.engine.toolchains.serve import Server
from modelbuild.graph import files, interface
from modelbuild.targets.rknn.inputs import Input, prepare

TOOLCHAIN = "rknn"
FILE, OPTIONS = "model.rknn", "options.json"
OPSET = 19
SIMULATOR = "Rockchip's simulator, which runs the graph and not the file"
OUTGROWN = 2
"""How many times the size of its source a file may have, besides a megabyte, with no warning."""
WRONG_RULES = ("convert_maxpool_to_maxpool_tile",)
"""The toolkit's optimizations that change results. This one takes a padded MaxPool whose kernel is larger
than its input for a global one, as in a YOLO's SPPF at 128 pixels."""
RULE = re.compile(r"You can add disable_rules=\['(\w+)'\]")
LAYER = re.compile(r"\] \d+ +(\w+) +\w+ +(CPU|NPU) .* \d+/\d+/(\d+) +\d+ +\w+:(.*?) *$", re.MULTILINE)
"""A row of the log's table: operator, place, cycles and name."""


class _Failed(Rejection):
    """The toolkit failed, and named no node."""


def simulated(job: Job) -> tuple[Runner, list[Input], str, list[str]]:
    """Builds the file. Returns its simulation, which takes the samples, with its inputs, log and notes."""
    options = job.options
    model, inputs = prepare(files.load(job.inputs["model"]), options["feeds"], options["normalization"])
    outputs = interface.outputs(model)
    shapes: dict[str, Any] = {port.name: port.shape for port in outputs if port.is_static}
    request = {
        "model": files.save(model, job.scratch),
        "output": job.out / FILE,
        "platform": options["platform"],
        "mean": [each.mean for each in inputs],
        "std": [each.std for each in inputs],
        "dataset": _dataset(job, inputs) if options["precision"] == "int8" else None,
        "outputs": [port.name for port in outputs],
        "skip": [*WRONG_RULES],
    }
    del model
    job.progress("building")
    try:
        simulator, notes = _built(request, options["timeout"])
    except _Failed as failure:
        place = culprits(job, failure, _try_part) if "reference" in job.inputs else ""
        message = f"RKNN-Toolkit2 cannot build {place or 'the model'}: {failure}\n{REDUCE}"
        raise Rejection(message, failure.cause) from None

    def simulate(sent: Tensors) -> Tensors:
        results = simulator({each.name: each.fitted(sent[each.name]) for each in inputs})
        # The toolkit adds axes. A result of another size is left for the check to refuse.
        fitting = (name for name, shape in shapes.items() if math.prod(shape) == results[name].size)
        return {**results, **{name: results[name].reshape(shapes[name]) for name in fitting}}

    return simulate, inputs, simulator.log, notes


def run(job: Job) -> Result:
    options = job.options
    simulate, inputs, log, notes = simulated(job)
    _keep_for_simulation(job)

    def cases() -> Iterator[Sample]:
        return _fitting(held_back.Grading(job.inputs["reference"], job.inputs.get("calibration")), inputs)

    check = artifact.judge(simulate, cases, "the simulated .rknn file", job.inputs[artifact.GRAPH], options)
    size, source_size = (
        (job.out / FILE).stat().st_size,
        sum(file.stat().st_size for file in job.inputs["model"].iterdir()),
    )
    made = "{precision} for {platform}".format(**options)
    return replace(
        check,
        summary=f"{made}, {filesize.decimal(size)}, {check.summary} (indirect: simulated)",
        notes=[*notes, *check.notes],
        warnings=[*check.warnings, *_outgrown(size, source_size)],
        verification={"runtime": SIMULATOR, **check.verification},
        facts={
            "verified": check.facts.get("verified", "indirect"),
            "cost": _cost(log),
            "ports": {each.name: each.on_the_board() for each in inputs},
        },
    )


def _keep_for_simulation(job: Job) -> None:
    """As links, since the store has these files already."""
    for name in job.inputs.keys() & {"model", "calibration"}:
        (job.out / name).mkdir()
        for file in job.inputs[name].iterdir():
            (job.out / name / file.name).symlink_to(file)
    (job.out / OPTIONS).write_text(json.dumps(job.options), encoding="utf-8")


def _built(request: dict[str, Any], timeout: float) -> tuple[Server, list[str]]:
    """The simulator of a file that the board can run, and what was rewritten for that."""
    from modelbuild.graph.lower import forms_of, lower

    lacks, notes = set[str](), list[str]()
    while True:
        try:
            simulator = Server(TOOLCHAIN, "build", request, timeout)
        except ToolError as error:
            # Some of the toolkit's optimizations crash, as one does on a YOLO's head.
            if crashed := set(RULE.findall(error.log)).difference(request["skip"]):
                request["skip"] += sorted(crashed)
                notes.append(f"built without the toolkit's optimization {listed(crashed)}, which crashes.")
                continue
            if isinstance(error, ToolTimeout):
                raise
            raise _Failed(cause := _cause(error), cause[:60]) from None
        print(simulator.log)
        # Such a file exports, and simulates rightly.
        if not (
            missing := dict(re.findall(r"No lowering found for: (.*), node type = (\w+)", simulator.log))
        ):
            return simulator, notes
        is_new = not lacks.issuperset(missing.values())
        lacks.update(missing.values())
        lowered = lower(files.load(request["model"]), lacks=forms_of(lacks), opset=OPSET)
        if not (is_new and lowered.rewrites):
            nodes = listed(f"{name} ({op})" for name, op in missing.items())
            advice = "The surgery steps `extract` and `replace` can take a node out."
            raise Rejection(f"the board's runtime lacks these nodes: {nodes}.\n{advice}", min(lacks))
        notes += lowered.notes
        files.save(lowered.model, request["model"].parent)


def _try_part(model: onnx.ModelProto, job: Job) -> None:
    request = {"model": files.save(model, job.out), "output": job.out / FILE, "skip": [*WRONG_RULES]}
    unused = dict.fromkeys(("mean", "std", "dataset", "outputs"))
    _built(request | unused | {"platform": job.options["platform"]}, job.options["timeout"])


def _fitting(cases: Iterable[Sample], inputs: list[Input]) -> Iterator[Sample]:
    """A dynamic batch has become 1."""
    for sample in cases:
        if all(sample.inputs[each.name].size == np.prod(each.shape) for each in inputs):
            yield sample


def _dataset(job: Job, inputs: list[Input]) -> Path:
    """A line for each sample, with a file for each input. The paths lead from the list, and hold no space."""
    lines = []
    for number, sample in enumerate(_fitting(samples.stream(job.inputs["calibration"]), inputs)):
        names = [f"{number}_{index}.npy" for index in range(len(inputs))]
        for name, each in zip(names, inputs, strict=True):
            np.save(job.scratch / name, each.fitted(sample.inputs[each.name]))
        lines.append(" ".join(names) + "\n")
    if not lines:
        raise BuildError("no sample has a batch of 1.", ("calibration", "samples"))
    (path := job.scratch / "dataset.txt").write_text("".join(lines), encoding="utf-8")
    return path


def _cause(error: ToolError) -> str:
    """The toolkit logs the cause, and then returns -1, raises or aborts."""
    log = re.sub(r"\x1b\[[\d;]*m|\[\d\d:[\d:.]+\] ", "", error.log)
    said = re.findall(
        r"^E (?!RKNN: Unkown op target|.*Traceback|rknn-toolkit2 version)(?:\w+: )?(.+)", log, re.MULTILINE
    )
    last = "It crashes." if isinstance(error, ToolCrash) else str(error).strip().rpartition("\n")[2]
    return " ".join(dict.fromkeys([*said[:3], last]))[:600]


def _outgrown(size: int, source_size: int) -> list[str]:
    if size <= OUTGROWN * source_size + 10**6:
        return []
    return [
        f"the file has {filesize.decimal(size)}, and its source {filesize.decimal(source_size)}. The toolkit "
        "does that for a detector's tail of Reshape and Concat nodes. End the graph at the last convolutions "
        "with the surgery step `extract`, and decode on the CPU."
    ]


def _cost(log: str) -> dict[str, Any]:
    layers = [row for row in LAYER.findall(log) if not row[0].endswith("Operator")]
    memory = re.search(r"Total Internal Memory Size: ([\d.]+)KB", log)
    return {
        "cpu_operators": [f"{name} ({op})" for op, place, _, name in layers if place == "CPU"],
        "cycles": sum(int(row[2]) for row in layers),
        **({"device_memory": round(float(memory[1]) * 1024)} if memory else {}),
    }

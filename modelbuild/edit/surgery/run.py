"""Applying a recipe's surgery, one step at a time, and checking each."""

from __future__ import annotations

import gc
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.verify import compare, samples, seeded
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.preprocess.inputs import CheckInputs
from modelbuild.edit.surgery.item import Item
from modelbuild.edit.surgery.operation import Context, Original
from modelbuild.graph import files, interface, shapes, tidy, walk
from modelbuild.graph.run import Session

WORTH_COLLECTING = 50_000_000
"""Bytes of weights. A collection takes a tenth of a second or more in a worker that has imported torch."""
IF_MEANT = "If that is meant, write `changes_results: true` beside the step's name."


@dataclass(frozen=True)
class Applied:
    """What is kept of an edit once its model is on disk and out of memory."""

    edited: Original
    before: Counter[str]
    after: Counter[str]
    precision: compare.Precision
    tolerance: float | None
    ports: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    expected: list[Sample] | None


def input_name(index: int) -> str:
    """The job's name for what the step at `index` needs."""
    return f"surgery {index + 1}"


def run(job: Job) -> Result:
    """Leaves model.onnx. The model after a step that changes results need only run if it is the last."""
    items = [Item.model_validate(item) for item in job.options["steps"]]
    original = _source(job)
    notes, warnings, compared, sizes = [], [], [], []
    for index, item in enumerate(items):
        label, is_last = f"{index + 1} ({item.name})", index == len(items) - 1
        job.progress(f"step {label}")
        context = Context(original, item.changes_results, job, job.inputs.get(input_name(index)))
        try:
            applied = _apply(item, context, job.out if is_last else job.scratch / f"edited{index}")
            _release(original)
            checked = None if item.changes_results else _compare(applied, context)
            figures = checked and checked.verification
            if not figures and (is_last or not item.changes_results):
                applied.edited.samples()
        except BuildError as error:
            raise BuildError(str(error), ("surgery", index, item.name, *error.key)) from None
        outcome = "changes results" if item.changes_results else "runs, not compared"
        notes.append(f"{label}: {_difference(applied)}; {compare.verdict(figures) if figures else outcome}")
        notes += [f"{label}: {note}" for note in applied.notes]
        said = [*applied.warnings, *(checked.warnings if checked else ())]
        warnings += [f"surgery {label}: {warning}" for warning in said]
        compared += [figures] if figures else []
        sizes += [applied.before.total(), applied.after.total()]
        if index:
            shutil.rmtree(original.folder)
        original = applied.edited
    worst = max(compared, key=_weakness, default={})
    summary = f"{sizes[0]} -> {sizes[-1]} nodes"
    if len(compared) == len(items):
        summary += f", {compare.verdict(worst)}"
    return Result(summary, notes, warnings, worst, applied.ports)


def _weakness(figures: dict[str, Any]) -> tuple[int, bool, float]:
    return len(figures.get("not_compared", ())), "widened" in figures, figures["error"]


def _source(job: Job) -> Original:
    folder = job.inputs.get("samples")
    own = samples.load(folder) if folder and (folder / samples.INDEX).exists() else []
    return Original(job.inputs["model"], CheckInputs(job), [sample.inputs for sample in own])


def _apply(item: Item, context: Context, folder: Path) -> Applied:
    original = context.original
    model = files.load(original.folder)
    original.inputs = interface.inputs(model)
    before = _operators(model)
    is_half = compare.computes_in_fp16(model)
    edit = item.operation.apply(model, context)
    del model
    tidy.tidy(edit.model)
    # A fault that the source came with is for `repair`, and not this step's doing.
    if (problem := shapes.problem(edit.model)) and not shapes.problem(files.load(original.folder)):
        raise BuildError(f"the edited model is not valid ONNX: {problem[:600]}")
    files.save(edit.model, folder)
    return Applied(
        replace(original, folder=folder, inputs=interface.inputs(edit.model), known=None),
        before,
        _operators(edit.model),
        "fp16" if is_half else "fp32",
        item.tolerance or context.job.options["tolerance"],
        interface.describe(edit.model),
        edit.notes,
        edit.warnings,
        edit.expected,
    )


def _release(original: Original) -> None:
    """onnx-graphsurgeon's graphs are cycles, which hold on to the weights until they are collected."""
    if sum(file.stat().st_size for file in original.folder.iterdir()) > WORTH_COLLECTING:
        gc.collect()


def _compare(applied: Applied, context: Context) -> Result | None:
    """None if there is nothing to compare."""
    expected = _kept(applied, context) if applied.expected is None else applied.expected
    if not expected:
        return None
    edited, session = applied.edited, Session(applied.edited.folder)
    actual = [Sample(sample.inputs, session(sample.inputs)) for sample in expected]
    # New outputs may need other samples to vary, and the recipe's samples may fit only the new inputs.
    if edited.inputs == context.original.inputs:
        more = seeded.revealing(session, edited.inputs, actual, {})
    else:
        more = edited.check_inputs.beyond(actual, session, edited.inputs)
    edited.known = actual + more
    if not any(sample.outputs for sample in expected):
        return None
    results = iter(actual)
    try:
        with first_divergence(context.original.folder, edited.folder):
            return compare.verify(
                lambda _: next(results).outputs,
                expected,
                "the step",
                precision=applied.precision,
                given=applied.tolerance,
                model=context.original.folder if applied.expected is None else edited.folder,
                requantizes=False,
            )
    except compare.Mismatch as mismatch:
        raise BuildError(f"{mismatch}\n{IF_MEANT}") from None


def _kept(applied: Applied, context: Context) -> list[Sample]:
    """The original's samples, narrowed to the inputs and outputs that remain."""
    inputs = applied.edited.inputs
    fitting = [sample for sample in context.samples() if sample.fits(inputs)]
    if not fitting:
        raise BuildError(f"the step changes the inputs, to {listed(map(str, inputs))}. {IF_MEANT}")
    remaining = [port["name"] for port in applied.ports["outputs"] if port["name"] in fitting[0].outputs]
    if not remaining:
        applied.warnings.append("no output keeps its name, so no result could be compared.")
    return [
        Sample(
            {port.name: sample.inputs[port.name] for port in inputs},
            {name: sample.outputs[name] for name in remaining},
        )
        for sample in fitting
    ]


def _operators(model: onnx.ModelProto) -> Counter[str]:
    return Counter(node.op_type for node in walk.nodes(model))


def _difference(applied: Applied) -> str:
    """Such as "3 nodes added (2 Cast, 1 Mul), 1 removed (1 Pow)", counted for each operator."""

    def kinds(counts: Counter[str]) -> str:
        ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return f" ({listed((f'{count} {op}' for op, count in ordered), 5)})" if counts else ""

    added, removed = applied.after - applied.before, applied.before - applied.after
    nodes = "node" if added.total() == 1 else "nodes"
    return f"{added.total()} {nodes} added{kinds(added)}, {removed.total()} removed{kinds(removed)}"

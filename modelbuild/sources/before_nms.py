"""A detector whose NMS cannot be converted or checked. The network before that is checked by itself.

The step then fails with the `extract` line. For a recipe that has one, it is run again with `OPTION`, and
gives only that network: nothing unchecked leaves it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.preprocess.inputs import CheckInputs
from modelbuild.graph import files, interface, shapes, suppression, tidy
from modelbuild.graph.run import Session

OPTION = "before_nms"
NEAR = 0.05
"""The relative error within which a tensor of the original's may be a counterpart. The check judges it."""

Inner = Callable[[Sequence[Sample]], Iterable[Sequence["np.ndarray"]]]
"""For each sample, tensors that the original computes, in one order. Its outputs are what is looked for."""


def instead(
    error: BuildError, model: onnx.ModelProto, inner: Inner, job: Job, precision: compare.Precision
) -> Result:
    """For the `error` of the whole `model`. That is raised again if the network is wrong too."""
    try:
        if not (cuts := suppression.cuts(model)):
            raise error
        head, samples = _head(model, cuts, inner, job)
        what, given = "the network before the NMS", job.options["tolerance"]
        check = compare.verify(Session(head), samples, what, precision=precision, given=given, model=head)
    except BuildError:
        raise error from None
    if not job.options.get(OPTION):
        cut = [value.name for value in head.graph.output]
        line = suppression.extract_line(model, cut, "and all that comes before it is right")
        raise BuildError(f"{error}\n{line}", error.key)
    files.save(head, job.out)
    note = "only the network before the NMS is kept, since the whole model does not verify"
    summary = f"{len(head.graph.node)} nodes, {check.summary}"
    return replace(check, summary=summary, notes=[note, *check.notes], facts=interface.describe(head))


def _head(
    model: onnx.ModelProto, cuts: list[list[str]], inner: Inner, job: Job
) -> tuple[onnx.ModelProto, list[Sample]]:
    """The model up to the first of `cuts` whose tensors the original has too, and the original's values."""
    probe = _ending_at(model, list(dict.fromkeys(name for cut in cuts for name in cut)))
    ours = CheckInputs(job).record(Session(probe), interface.inputs(probe))
    samples, places = [], None
    for sample, theirs in zip(ours, inner(ours), strict=True):
        if places is None:
            found = {name: _counterpart(value, theirs) for name, value in sample.outputs.items()}
            cut = next((cut for cut in cuts if all(found[name] is not None for name in cut)), None)
            if cut is None:
                raise BuildError("the original computes none of these tensors.")
            places = {name: found[name] or 0 for name in cut}
        like = sample.outputs
        if any(at >= len(theirs) or theirs[at].size != like[y].size for y, at in places.items()):
            raise BuildError("the original takes another path on this sample.")
        values = {y: theirs[at].reshape(like[y].shape).astype(like[y].dtype) for y, at in places.items()}
        samples.append(Sample(sample.inputs, values))
    return _ending_at(model, list(places or ())), samples


def _counterpart(value: np.ndarray, theirs: Sequence[np.ndarray]) -> int | None:
    if value.dtype.kind != "f":
        return None
    flat = value.ravel().astype(np.float64)
    errors = {at: np.linalg.norm(x.ravel() - flat) for at, x in enumerate(theirs) if x.size == flat.size}
    near = [at for at, error in errors.items() if error <= NEAR * np.linalg.norm(flat - flat.mean())]
    return min(near, key=errors.__getitem__, default=None)


def _ending_at(model: onnx.ModelProto, outputs: list[str]) -> onnx.ModelProto:
    head = onnx.ModelProto()
    head.CopyFrom(model)
    head.graph.ClearField("output")
    head.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    tidy.tidy(head)
    shapes.infer(head)
    return head

"""Which of the user's nodes a wrong blob is due to. A blob names no nodes, so parts are compiled alone."""

from __future__ import annotations

import contextlib
import itertools
import shutil
import time
import traceback
from collections.abc import Iterator

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job
from modelbuild.check.reduce.search import smallest
from modelbuild.check.reduce.subgraph import Cutter
from modelbuild.check.reduce.trial import IS_SEARCHING
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files
from modelbuild.targets.myriad import compiler, diagnose, emulation
from modelbuild.targets.myriad.emulator.reader import Blob
from modelbuild.targets.myriad.limits import Case, Limits
from modelbuild.targets.myriad.network import prepare
from modelbuild.targets.myriad.origin import Origins, label

SECONDS = 120
"""After this long, the search names what it has left."""


@contextlib.contextmanager
def named(job: Job, blob: Blob) -> Iterator[None]:
    """Add the nodes, and what to try, to a `Mismatch` of `blob` that is raised inside."""
    try:
        yield
    except Mismatch as mismatch:
        if IS_SEARCHING.get():
            raise
        lines = [str(mismatch)]
        try:
            lines += _explain(job, blob, mismatch.sample)
        except Exception:
            traceback.print_exc()  # to the step's log; the mismatch stands
        mismatch.args = ("\n".join([*lines, *diagnose.last_lines(job)]),)
        raise


def _explain(job: Job, whole: Blob, sample: Sample) -> list[str]:
    job.progress("looking for the nodes that the compiler gets wrong")
    cutter = Cutter(files.load(job.inputs["model"]), sample.inputs)
    deadline, numbers = time.monotonic() + SECONDS, itertools.count()

    def is_wrong(nodes: list[onnx.NodeProto], **settings: bool) -> bool | None:
        """None if that cannot be told."""
        if (part := cutter.cut(nodes)) is None:
            return None
        folder = job.scratch / f"part-{next(numbers)}"
        try:
            files.save(part[0], folder)
            network = prepare(folder, folder / "ready", job.options["feeds"])
            blob = compiler.attempt(job, network, folder / compiler.BLOB, whole, **settings)
            judge = emulation.Judge(blob, Limits(folder, folder, job.options["tolerance"]), "it")
            judge.run(Case("", part[1]))
            judge.decide()
        except BuildError as error:
            return isinstance(error, Mismatch) or None
        finally:
            shutil.rmtree(folder)
        return False

    nodes = smallest(cutter.nodes, lambda nodes: time.monotonic() < deadline and bool(is_wrong(nodes)))
    if len(nodes) == len(cutter.nodes) and is_wrong(nodes) is False:
        return ["The blob agrees with the graph that was compiled, so that graph differs from the source."]
    origins = Origins(job.inputs["source"])
    names = dict.fromkeys(label(origins.of(node)) for node in nodes)
    advice = diagnose.ON_THE_HOST
    if job.options["hardware_acceleration"] and is_wrong(nodes, hardware_acceleration=False) is False:
        advice = "With `hardware_acceleration: false`, it gets that right."
    return [f"The compiler gets this wrong: {listed(names, 8)}. {advice}"]

"""The step that verifies the blob's network. It runs beside the compiler, once for all shave counts."""

from __future__ import annotations

import functools
from pathlib import Path

from modelbuild.api.step import Job, Result
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.targets.myriad import cpu, ir10
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare

TOLERANCE = 1e-3
"""One step of FP16, at the size of the largest output: a blob cannot show a smaller difference."""


def run(job: Job) -> Result:
    @functools.cache
    def ir() -> Path:
        """With its inputs as the application sends them: an IR cannot record a storage order."""
        network = prepare(job.inputs["model"], job.scratch / "ir", {})
        xml = (job.out if job.options["keep_ir"] else job.scratch) / "model.myriad.xml"
        invoke(
            TOOLCHAIN, "serialize", {"model": network.path, "xml": xml, "bin": xml.with_suffix(".bin")}, job
        )
        ir10.restore_interface(xml, network)
        return xml

    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    try:
        if job.options["keep_ir"]:
            ir()
        return cpu.verify(job, network, ir, "the blob's network", TOLERANCE)
    except ToolError:
        # The compiler reads and serializes the network in the same way, so its step fails and says why.
        return Result("not verified: the compiler cannot read it", verification=cpu.NOT_VERIFIED)

"""The step that runs the blob in the emulator. If that cannot, what the compiler was given runs instead."""

from __future__ import annotations

from dataclasses import replace

from modelbuild.api.errors import Unsupported
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare
from modelbuild.engine.toolchains.invoke import invoke
from modelbuild.graph.run import Session
from modelbuild.targets.myriad import compiler, cpu, culprit, emulation, ir10
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare


def run(job: Job) -> Result:
    if job.options["keep_ir"]:
        _write_ir(job)
    blob = reader.read((job.inputs["blob"] / compiler.BLOB).read_bytes())
    try:
        with culprit.named(job, blob):
            return emulation.verify(job, blob, "the blob")
    except Unsupported as reason:
        result = _verify_indirectly(job)
        return replace(result, warnings=[f"the blob itself is not verified: {reason}", *result.warnings])


def _write_ir(job: Job) -> None:
    """With its inputs as the application sends them: an IR cannot record a storage order."""
    network, xml = prepare(job.inputs["model"], job.scratch / "ir", {}), job.out / "model.myriad.xml"
    invoke(TOOLCHAIN, "serialize", {"model": network.path, "xml": xml, "bin": xml.with_suffix(".bin")}, job)
    ir10.restore_interface(xml, network)


def _verify_indirectly(job: Job) -> Result:
    """On the CPU plugin of the compiler's release, which reads the graph as the compiler does.

    That lacks some operators, and tensors of varying size. onnxruntime is asked only then.
    """
    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    run, where = cpu.runner(job, network), cpu.PLUGIN
    if run is None:
        run, where = Session(job.inputs["model"]), "onnxruntime"
    result = compare.verify(
        run,
        cpu.fitting_samples(job, network.inputs),
        "the blob's network",
        precision="fp16" if network.has_float16 else "converted",
        given=job.options["tolerance"],
        model=job.inputs["model"],
    )
    return replace(
        result,
        summary=f"indirect: the blob's network ran on {where}, not on a device: {result.summary}",
        verification=result.verification | {"ran_on": where},
        facts={"verified": "indirect"} | result.facts,
    )

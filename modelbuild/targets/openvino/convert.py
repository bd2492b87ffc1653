"""The step `openvino`, for FP32 and FP16. It has its own module so that INT8's tools stay out of its key."""

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.targets.openvino import ir


def run(job: Job) -> Result:
    xml = job.out / "model.xml"
    ir.save(ir.convert(job.inputs["model"], job.scratch), xml, fp16=job.options["precision"] == "fp16")
    return Result(filesize.decimal(xml.with_suffix(".bin").stat().st_size))

"""The step `openvino`, for FP32 and FP16. It has its own module so that INT8's tools stay out of its key."""

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.check.verify.half_weights import SHARE
from modelbuild.graph import cost, files
from modelbuild.targets.openvino import ir


def run(job: Job) -> Result:
    source, xml = job.inputs["model"], job.out / "model.xml"
    model = ir.convert(source, job.scratch)
    if share := job.options.get(SHARE):
        first = cost.first_nodes(files.load_outline(source / files.MODEL), share)
        ir.compress_after(model, {name for node in first for name in node.output})
    ir.save(model, xml, fp16=share == 0)
    return Result(filesize.decimal(xml.with_suffix(".bin").stat().st_size))

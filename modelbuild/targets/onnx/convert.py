"""The step `onnx`, for FP32 and FP16. It has its own module so that INT8's tools stay out of its key."""

from __future__ import annotations

from modelbuild.api.step import Job, Result
from modelbuild.check.verify.half_weights import SHARE
from modelbuild.graph import files, float16, interface
from modelbuild.targets.onnx import empty_reshapes


def run(job: Job) -> Result:
    source, precision = job.inputs["model"], job.options["precision"]
    outline = files.load_outline(source / files.MODEL)
    if precision == "fp16":
        files.save(
            float16.converted(empty_reshapes.protected(files.load(source)), job.options[SHARE]), job.out
        )
    elif empty_reshapes.at_risk(outline):
        files.save(empty_reshapes.protected(files.load(source)), job.out)
    else:
        for file in source.iterdir():
            (job.out / file.name).symlink_to(file)
    return Result(f"{precision}, opset {interface.opset(outline)}")

"""The step `onnx`, for FP32 and FP16. It has its own module so that INT8's tools stay out of its key."""

from __future__ import annotations

import warnings

from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result
from modelbuild.graph import files, interface, shapes, tidy


def run(job: Job) -> Result:
    source, precision = job.inputs["model"], job.options["precision"]
    if precision == "fp16":
        files.save(_as_fp16(files.load(source)), job.out)
    else:
        for file in source.iterdir():
            (job.out / file.name).symlink_to(file)
    return Result(f"{precision}, opset {interface.opset(files.load_outline(job.out / files.MODEL))}")


def _as_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    tidy.tidy(model)
    # The converter names its casts after the nodes, so each needs a name of its own.
    seen = {""}
    for index, node in enumerate(model.graph.node):
        if node.name in seen:
            node.name = f"{node.op_type}/{index}"
        seen.add(node.name)
    shapes.infer(model)
    with warnings.catch_warnings(action="ignore"):
        model = convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)
    tidy.tidy(model)
    return model

"""A .tflite file as a source."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.options import Download
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.check.verify.compare import Precision
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.preprocess.inputs import WANTED, CheckInputs
from modelbuild.graph import files
from modelbuild.sources import before_nms, converted
from modelbuild.sources.tflite import rewrites
from modelbuild.targets.tflite import litert
from modelbuild.targets.tflite.model import TfliteModel

KEY = ("source", "tflite")


class TfliteSource(Download, Source):
    """A .tflite file."""

    formats = (TfliteModel,)
    shorthand = "url"

    def step(self, context: SourceContext) -> Step:
        return Step(
            "source",
            run,
            KEY,
            options=WANTED,
            inputs={"model": self.input(KEY)},
            tools=(*converted.TOOLS, "ai-edge-litert"),
            toolchains=("tensorflow",),
        )


def run(job: Job) -> Result:
    """LiteRT runs the file as it came, and first: what it refuses is not worth installing TensorFlow for."""
    content = litert.read(job.inputs["model"])
    interpreter = litert.Interpreter(content)
    samples = CheckInputs(job).record(interpreter, interpreter.inputs)
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    file = Flatbuffer(content)
    rewrites.rewrite(file)
    (path := job.scratch / "model.tflite").write_bytes(file.content())
    converted.convert("from_tflite", {"model": path}, job)
    # Where only the weights are quantized, LiteRT rounds the activations too, and ONNX does not.
    is_quantized = any(detail["quantization_parameters"]["scales"].any() for detail in interpreter.details())
    precision: Precision = "quantized" if is_quantized else "converted"
    original = TfliteModel(path)
    try:
        return converted.deliver(converted.load(job), samples, original, job, precision)
    except BuildError as error:
        inner = functools.partial(_activations, original)
        return before_nms.instead(error, files.load(job.scratch), inner, job, precision)


def _activations(model: TfliteModel, samples: Sequence[Sample]) -> Iterator[list[np.ndarray]]:
    for sample in samples:
        yield [tensor.values() for tensor in model.trace(sample.inputs).activations]

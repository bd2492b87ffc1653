"""A frozen TensorFlow graph or a SavedModel as a source."""

from modelbuild.options import Location, Many
from modelbuild.sources.source import Source
from modelbuild.step import Job, Result, Step


class TensorflowSource(Source):
    """A TensorFlow model. It is converted to ONNX, which is checked against TensorFlow itself."""

    graph: Location
    """A frozen .pb file, or the folder of a SavedModel."""
    inputs: Many[str] = []
    """The tensors to feed, such as "input:0". By default a .pb's placeholders, or the signature's inputs."""
    outputs: Many[str] = []
    """The tensors to compute. By default those that nothing reads in a .pb, or the signature's outputs."""

    def step(self) -> Step:
        return Step("source", run, ("source", "tensorflow"))


def run(job: Job) -> Result:
    raise NotImplementedError

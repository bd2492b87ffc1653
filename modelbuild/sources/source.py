"""What a source is."""

from abc import abstractmethod

from modelbuild.options import Options
from modelbuild.step import Step


class Source(Options):
    """The options of a source that is converted to ONNX with no `export` section."""

    @abstractmethod
    def step(self) -> Step:
        """The step named `source`. It leaves model.onnx, and returns `interface.describe` of it as facts."""

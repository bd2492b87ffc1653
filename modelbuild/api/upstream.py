"""What a target is planned from."""

from dataclasses import dataclass

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.step import Output


@dataclass(frozen=True)
class Upstream:
    """The part of a recipe that comes before its targets."""

    name: str
    """The recipe's name. Keep it out of a step's options unless the artifact holds it."""
    model: Output
    """model.onnx, with its preprocessing."""
    reference: Output
    """Samples and the outputs that they must give: see `verify.samples.load`."""
    feeds: dict[str, dict[str, str]]
    """The color, layout and dtype that the application sends, for each input that is preprocessed."""
    tolerance: float | None
    """The recipe's `verify.tolerance`, which replaces the target's own."""
    calibration: Output | None
    """Inputs for INT8: see `verify.samples.stream`."""

    def calibration_for(self, key: Key) -> Output:
        if self.calibration is None:
            raise BuildError(
                "INT8 needs samples to measure ranges on. Add `calibration: {samples: [...]}`.", key
            )
        return self.calibration

"""Planning what the blob and the 2021.4 IR share: legalisation before them, and the FP16 simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from modelbuild.api.errors import Key
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.api.target import Upstream
from modelbuild.targets.myriad import fp16, legalize
from modelbuild.targets.myriad.network import TOOLCHAIN


@dataclass(frozen=True)
class Legacy:
    """Both targets plan equal steps from this, which are then built once."""

    upstream: Upstream
    key: Key
    legalize: bool

    def preparation(self) -> list[Step]:
        upstream = self.upstream
        step = legalize.step(upstream.model, upstream.reference, upstream.tolerance, sorted(upstream.feeds))
        return [step] if self.legalize else []

    def step(
        self,
        name: str,
        function: Callable[[Job], Result],
        options: Mapping[str, Any],
        publish: tuple[str, ...] = (),
        verifies: bool = False,
        **more: Output,
    ) -> Step:
        """One that runs the toolchain on `model`. `source` has the names that the user knows."""
        inputs = self._models() | ({"reference": self.upstream.reference} if verifies else {}) | more
        tools = ("numpy", "onnxruntime") if verifies else ()
        return Step(name, function, self.key, options, inputs, tools, (TOOLCHAIN,), publish)

    def simulation(self) -> Step:
        # One target may legalize and the other not, and then they simulate two networks.
        return Step(
            "fp16" if self.legalize else "fp16-unlegalized",
            fp16.run,
            ("targets",),
            {"images": sorted(self.upstream.feeds)},
            self._models() | {"reference": self.upstream.reference},
            tools=("numpy", "onnxruntime"),
        )

    def _models(self) -> dict[str, Output]:
        return {
            "model": Output("legalize") if self.legalize else self.upstream.model,
            "source": self.upstream.model,
        }

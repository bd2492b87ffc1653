"""A source gives a recipe its network, as ONNX."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import PositiveFloat

from modelbuild.api.model import Model
from modelbuild.api.options import Options
from modelbuild.api.step import Step


@dataclass(frozen=True, kw_only=True)
class SourceContext:
    """What the rest of the recipe says to its source."""

    export: Mapping[str, Any] | None = None
    """The section `export`, as far as it is written."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """`verify.sizes`."""


class Source(Options):
    """A source's options, which plan its step. Register it as an entry point in `modelbuild.sources`."""

    tolerance: PositiveFloat | None = None
    """Replaces `verify.tolerance` for the source's own check, if it has one."""

    formats: ClassVar[tuple[type[Model], ...]] = ()
    """The formats that it lets the commands open."""
    shorthand: ClassVar[str | None] = None
    """The option that a value given alone sets, as in `onnx: net.onnx`."""
    exports: ClassVar[bool] = False
    """Whether it reads the section `export`."""
    knows_task: ClassVar[bool] = False
    """Whether its step may write task.json, with the keys of the section `task`."""
    image_input: ClassVar[str | None] = None
    """The NCHW input that it fills in `preprocess` for. Its step then writes preprocess.json, with `color`,
    and with `mean` and `std` as lists, for values in 0..1."""

    @abstractmethod
    def step(self, context: SourceContext) -> Step:
        """The step, named `source` or `export`, that writes model.onnx."""

    def warnings(self) -> list[str]:
        """Printed by every build."""
        return []

"""The section `preprocess` of a recipe whose source knows what its model was trained on."""

from dataclasses import dataclass
from typing import Any

from modelbuild.api.feed import Feed
from modelbuild.api.step import Step
from modelbuild.api.target import Target
from modelbuild.edit.preprocess import trained
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.surgery.plan import final_names
from modelbuild.recipe.feeds import Sections
from modelbuild.recipe.schema import Recipe


@dataclass(frozen=True)
class ImageInput:
    name: str
    """After surgery."""
    written: Sections
    """The recipe's own sections."""

    @classmethod
    def of(cls, recipe: Recipe) -> "ImageInput | None":
        (source,) = recipe.source.chosen.values()
        if not source.image_input:
            return None
        name = next(iter(recipe.export.inputs if recipe.export else ()), source.image_input)
        return cls(final_names(recipe.surgery).get(name, name), recipe.preprocess)

    @property
    def _section(self) -> Preprocess:
        return self.written.get(self.name) or Preprocess()

    def sections(self, target: Target | None = None) -> Sections:
        """From the feed to 0..1. The target's feed lies over the recipe's, and that over the natural one."""
        section, own = self._section, (target and target.feed) or Feed()
        given = section.feed.plain() | own.plain()
        if own.dtype == "uint8" and not own.range:
            given.pop("range", None)
        feed = (target or Target).natural_feed.plain() | ({"dtype": "float32"} if "range" in given else {})
        black, white = given.get("range", (0, 255))
        scale = {"divide": white - black, "mean": black / (white - black)}
        if "divide" in section.model_fields_set:
            scale = {"divide": section.divide}
        model = {"color": "RGB", "layout": "NCHW"} | section.model.plain()
        filled = section.plain("resize", "pad_color") | scale | {"feed": feed | given, "model": model}
        return {**self.written, self.name: Preprocess.model_validate(filled)}

    def as_checked(self) -> Sections:
        """With the recipe's own mean and std, for the warnings about unlikely ones."""
        section = Preprocess.model_validate(self.sections()[self.name].plain() | self._overrides())
        return {**self.written, self.name: section}

    def completed(self, step: Step, source: str) -> Step:
        """`step`, whose option `preprocess` gets the rest from the step `source`."""
        overrides = self._overrides() | self._section.model.plain("color")
        return trained.completed(step, source, self.name, overrides)

    def _overrides(self) -> dict[str, Any]:
        return {
            key: getattr(self._section, key)
            for key in ("mean", "std")
            if key in self._section.model_fields_set
        }

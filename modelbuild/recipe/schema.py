"""The recipe's sections. Those of sources and targets come from the installed plugins."""

import functools
import inspect
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, create_model, model_validator

from modelbuild.api.errors import BuildError
from modelbuild.api.options import Location, Many, Options, Plain, ProjectPath
from modelbuild.api.scalar import is_false
from modelbuild.api.source import Source
from modelbuild.api.target import Target
from modelbuild.check.evaluate.options import Evaluate
from modelbuild.check.tasks.options import Task
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.surgery.plan import Item
from modelbuild.engine import plugins
from modelbuild.sources.export import Export


class Sources(Options):
    """Where the network comes from: exactly one of these."""

    @property
    def chosen(self) -> dict[str, Source]:
        return {kind: source for kind, source in self if source is not None}

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        given = list(self.chosen)
        if len(given) > 1:
            raise ValueError(
                f"give one kind, not {' and '.join(given)}. `{given[0]}: false` drops an inherited one"
            )
        if not given:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}")
        return self


class Targets(Options):
    """What to build. A target with no value has its defaults."""

    @property
    def chosen(self) -> dict[str, Target]:
        return {kind: target for kind, target in self if target is not None}


class Calibration(Options):
    """What INT8 measures its ranges on."""

    samples: Annotated[Many[Location], Field(min_length=1)]
    """Images, .npy and .npz files, as the application sends them: globs, folders or locations."""


class Verify(Options):
    """What every artifact is run on."""

    samples: Many[Location] = []
    """As for `calibration`. Without them: up to 8 calibration samples, else seeded inputs."""
    sizes: dict[str, PositiveInt] = {}
    """A size for each named dynamic dimension, for seeded inputs."""
    tolerance: PositiveFloat | None = None
    """The error allowed, as a share of an output's largest value. By default 1e-4 to 1e-2, by target."""
    require: Literal["executed", "emulated", "indirect", "no"] | None = None
    """Fail if a target's check is weaker than this."""


def _without_dropped(sections: Any) -> Any:
    if isinstance(sections, dict):
        return {name: section for name, section in sections.items() if not is_false(section)}
    return sections


def _kept_from_home(value: Any) -> Any:
    return str(value) if isinstance(value, str) and value.startswith("~/") else value


Ignored = Annotated[ProjectPath, BeforeValidator(_kept_from_home)]


class Recipe(Options):
    """A modelbuild recipe. Paths are written from the file that holds them."""

    format: int = 1
    """The version of this format. Absent always means 1."""
    description: str = ""
    """Shown by `doit list`."""
    extends: str | None = None
    """A file to start from. Mappings merge, lists and scalars replace, and `false` drops a section."""
    default: bool = True
    """With false, the recipe is built only when it is named."""
    matrix: dict[str, Many[Plain]] | None = None
    """Values for each axis. Each combination is a recipe NAME-VALUE-...; write $axis for the value."""
    source: Sources
    """Where the network comes from."""
    export: Export | None = None
    """For the sources that are torch modules."""
    surgery: list[Item] = []
    """Edits to the graph, in order."""
    preprocess: Annotated[dict[str, Preprocess], BeforeValidator(_without_dropped)] = {}
    """For each input, the preprocessing to put into the graph."""
    targets: Targets = Field(default_factory=Targets)
    """What to build."""
    task: Task | None = None
    """What the outputs mean. With it, `modelbuild run` and the report show predictions."""
    evaluate: Evaluate | None = None
    """A dataset on which to score the reference and each target."""
    calibration: Calibration | None = None
    """Samples for INT8."""
    verify: Verify = Field(default_factory=Verify)
    """Samples and the tolerance for verification."""
    ignore: Many[Ignored] | None = None
    """Files, folders or globs that are no inputs though project code uses them, such as a log."""

    @model_validator(mode="after")
    def _knows_what_to_export(self) -> Self:
        (source,) = self.source.chosen.values()
        if self.export and not self.export.inputs and source.exports and not source.image_input:
            raise BuildError("`inputs` is missing.", ("export",))
        return self

    @property
    def has_task(self) -> bool:
        return bool(self.task or any(source.knows_task for source in self.source.chosen.values()))


def naming(data: Mapping[str, Any]) -> type[Recipe]:
    """The class that validates `data`. Only the sources and targets that it names are imported."""

    def named(group: plugins.Group, section: Any) -> tuple[tuple[str, Any], ...]:
        given = section if isinstance(section, Mapping) else {}
        return tuple(
            (name, plugins.load(group, name))
            for name in plugins.names(group)
            if not is_false(given.get(name, False))
        )

    try:
        return _recipe(named("sources", data.get("source")), named("targets", data.get("targets")))
    except BuildError as error:
        raise BuildError(
            str(error), ("source", *error.key[1:]) if error.key[0] == "sources" else error.key
        ) from None


def whole() -> type[Recipe]:
    """With every source and target that is installed."""
    return _recipe(tuple(plugins.loadable("sources").items()), tuple(plugins.loadable("targets").items()))


@functools.cache
def _recipe(sources: tuple[tuple[str, Any], ...], targets: tuple[tuple[str, Any], ...]) -> type[Recipe]:
    fields = Recipe.model_fields
    source, wanted = _section(Sources, "sources", dict(sources)), _section(Targets, "targets", dict(targets))
    return create_model(
        "Recipe",
        __base__=Recipe,
        __doc__=Recipe.__doc__,
        source=(source, Field(description=fields["source"].description)),
        targets=(wanted, Field(default_factory=wanted, description=fields["targets"].description)),
    )


def _section(base: type[Options], group: plugins.Group, loaded: Mapping[str, Any]) -> Any:
    """A plugin that is not loaded still has a field, so that a misspelt name gets a hint."""
    fields = {
        name: _field(loaded[name]) if name in loaded else (Options | None, None)
        for name in plugins.names(group)
    }
    return create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields)  # type: ignore[call-overload]


def _field(plugin: Any) -> tuple[Any, Any]:
    kind = plugin
    if option := getattr(plugin, "shorthand", None):
        expanded = BeforeValidator(
            lambda value: {option: value} if isinstance(value, str) else value,
            json_schema_input_type=plugin | str,
        )
        kind = Annotated[plugin, expanded]
    return kind | None, Field(None, description=inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0])

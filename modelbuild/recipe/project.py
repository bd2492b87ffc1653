"""The plans of a project's recipes, which may merge one another."""

from dataclasses import dataclass

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.step import RecipeGraph
from modelbuild.recipe import places
from modelbuild.recipe.catalog import Catalog, Entry
from modelbuild.recipe.load import Loaded, load
from modelbuild.recipe.planner import Plan, plan


@dataclass(frozen=True)
class Planned:
    loaded: Loaded
    plan: Plan
    merged: dict[str, "Planned"]
    """The recipes whose graphs it reads."""


class Planner:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._planned: dict[str, Planned] = {}

    def __call__(self, entry: Entry, users: tuple[str, ...] = ()) -> Planned:
        """Raises a BuildError that begins with the file and the line."""
        if entry.name not in self._planned:
            loaded = load(entry, self._catalog)
            try:
                own = plan(entry.name, loaded.recipe)
                if loaded.recipe.has_task or loaded.recipe.evaluate:
                    from modelbuild.recipe.tasks import with_task

                    own = with_task(own, loaded.recipe)
                inputs = (item for step in own.steps.values() for item in step.inputs.values())
                merged = {
                    item.recipe: self._merged(item, (*users, entry.name))
                    for item in inputs
                    if isinstance(item, RecipeGraph)
                }
            except BuildError as error:
                raise places.located(error, loaded.data, loaded.file) from None
            self._planned[entry.name] = Planned(loaded, own, merged)
        return self._planned[entry.name]

    def _merged(self, need: RecipeGraph, users: tuple[str, ...]) -> Planned:
        if need.recipe in users:
            raise BuildError(f"this is a loop: {' -> '.join((*users, need.recipe))}.", need.key)
        entries = self._catalog.named(need.recipe)
        if len(entries) != 1 or not (entries[0].error or entries[0].name == need.recipe):
            hint = closest(need.recipe, (entry.name for entry in self._catalog.all()))
            raise BuildError(f'no recipe is named "{need.recipe}". {hint}', need.key)
        return self(entries[0], users)

"""Shell completion for arguments that name a recipe."""

import contextlib

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import layout
from modelbuild.recipe.catalog import Catalog


def recipe_names(_context: object, _parameter: object, start: str) -> list[str]:
    with contextlib.suppress(BuildError), contextlib.chdir(layout.project_root()):
        catalog = Catalog(layout.state_folder(layout.store_folder()))
        return [entry.name for entry in catalog.all() if entry.name.startswith(start)]
    return []

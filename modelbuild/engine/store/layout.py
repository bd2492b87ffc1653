"""Where a project keeps things. Paths are from the project's root, which is the working folder."""

import os
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import digests

RECIPES = "recipes"
ARTIFACTS = "artifacts"
LOCK_FILE = "modelbuild.lock"


def project_root() -> Path:
    """The working folder or the nearest one above it that has a dodo.py."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "dodo.py").is_file():
            return folder
    raise BuildError("this is not a modelbuild project: there is no dodo.py. `modelbuild init .` makes one.")


def store_folder() -> Path:
    return Path(os.environ.get("MODELBUILD_CACHE") or "cache").expanduser().absolute()


def state_folder(store: Path) -> Path:
    """What the store remembers of this project. Projects that share a store have one each."""
    return store / "state" / digests.of_data(os.getcwd())[:16]

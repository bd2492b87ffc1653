"""Opening a model file of any format that a target or a source knows."""

from pathlib import Path

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.model import Model
from modelbuild.engine import plugins
from modelbuild.graph import file_kinds

SAVED_MODEL = "saved_model.pb"


def formats() -> dict[str, type[Model]]:
    """By suffix. This imports every plugin, so it is for commands, not for builds."""
    owners = (*plugins.loadable("sources").values(), *plugins.loadable("targets").values())
    return {suffix: model for owner in owners for model in owner.formats for suffix in model.suffixes}


def open_model(path: Path) -> Model:
    """`path` may be the folder of a SavedModel."""
    if (path / SAVED_MODEL).is_file():
        path = path / SAVED_MODEL
    known = formats()
    if fitting := [suffix for suffix in known if path.name.lower().endswith(suffix)]:
        return known[max(fitting, key=len)](path)
    if path.is_dir():
        raise BuildError(f"{path} is a folder with no {SAVED_MODEL}. Name a model's file.")
    if (kind := file_kinds.identify(path)) and kind.way_on:
        raise BuildError(f"{path.name} cannot be opened here: {kind.explained(path)}")
    raise BuildError(f"{path.name} is of no kind that can be read: give one of {listed(sorted(known), 30)}.")

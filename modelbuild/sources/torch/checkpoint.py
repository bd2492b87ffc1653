"""Loading a state dict strictly, from a file that may hold more than that."""

import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from modelbuild.errors import BuildError, listed
from modelbuild.graph.files import not_a_model

WRAPPERS = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put in front of every name."""
USUAL = ("state_dict", "model_state_dict", "model")


def load(module: Any, path: Path) -> None:
    wanted = module.state_dict()
    found = {place: _unwrapped(state, wanted) for place, state in _state_dicts(_read(path), "")}
    if not found:
        raise BuildError(f"{path.name} holds no state dict.")
    most = max(len(state.keys() & wanted.keys()) for state in found.values())
    best = [place for place, state in found.items() if len(state.keys() & wanted.keys()) == most]
    if len(best) > 1 and most:
        usual = [place for place in best if place in USUAL]
        if len(usual) != 1:
            raise BuildError(
                f"{path.name} holds several state dicts that fit: {listed(best)}. Save one alone."
            )
        best = usual
    state = found[best[0]]
    if faults := _faults(state, wanted):
        raise BuildError("\n".join([f"{path.name} does not fit the model.", *faults]))
    module.load_state_dict(state)


def _read(path: Path) -> Any:
    import safetensors.torch
    import torch

    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # neither reader has a class for a damaged file
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise BuildError(
                f"{path.name} holds an object ({code[1]}), and loading that could run code. "
                "Save the weights alone: torch.save(model.state_dict(), FILE)."
            ) from None
        raise not_a_model(path, "a checkpoint") from None


def _state_dicts(data: Any, place: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    import torch

    if isinstance(data, Mapping):
        if any(isinstance(key, str) and isinstance(value, torch.Tensor) for key, value in data.items()):
            yield place, data
        for key, value in data.items():
            yield from _state_dicts(value, f"{place}.{key}".lstrip("."))


def _unwrapped(state: Mapping[str, Any], wanted: Mapping[str, Any]) -> Mapping[str, Any]:
    for prefix in WRAPPERS:
        if not state.keys() & wanted.keys() and all(str(key).startswith(prefix) for key in state):
            return _unwrapped({key.removeprefix(prefix): value for key, value in state.items()}, wanted)
    return state


def _faults(state: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    # Batch norm fills in its counter by itself, for checkpoints that are older than it.
    missing = [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")]
    shapes = [
        f"{key} is {list(state[key].shape)}, not {list(value.shape)}"
        for key, value in wanted.items()
        if hasattr(state.get(key), "shape") and state[key].shape != value.shape
    ]
    extra = [str(key) for key in state if key not in wanted]
    kinds = {"It lacks": missing, "The model lacks": extra, "Shapes differ": shapes}
    return [f"{kind}: {listed(names, 4)}." for kind, names in kinds.items() if names]

"""Loading a state dict strictly, from a file that may hold more than that."""

import argparse
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np
from modelbuild.graph.files import not_a_model

WRAPPERS = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put in front of every name."""
USUAL = ("state_dict", "model_state_dict", "model")


def load(module: Any, path: Path) -> None:
    load_state(module, state_for(module, path), path)


def state_for(module: Any, path: Path) -> Mapping[str, Any]:
    return _best_fit(_read(path), module.state_dict(), path)


def load_state(module: Any, state: Mapping[str, Any], path: Path) -> None:
    if faults := _faults(state, module.state_dict()):
        raise BuildError("\n".join([f"{path.name} does not fit the model.", *faults]))
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise BuildError(
            f"{path.name} does not fit the model: {' '.join(str(error).split())[:400]}"
        ) from None


def _best_fit(data: Any, wanted: Mapping[str, Any], path: Path) -> Mapping[str, Any]:
    """Of the state dicts in `data`, the one with the most of the model's names."""
    found = {place: _unwrapped(state, wanted) for place, state in _state_dicts(data, "")}
    if not found:
        raise BuildError(f"{path.name} holds no state dict.")
    fit = {place: len(state.keys() & wanted.keys()) for place, state in found.items()}
    most = max(fit.values())
    best = [place for place in found if fit[place] == most]
    if len(best) == 1 or not most:
        return found[best[0]]
    usual = [place for place in best if place in USUAL]
    if len(usual) != 1:
        raise BuildError(f"{path.name} holds several state dicts that fit: {listed(best)}. Save one alone.")
    return found[usual[0]]


def _read(path: Path) -> Any:
    import safetensors.torch
    import torch

    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_plain_data()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # neither reader has a class for a damaged file
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise BuildError(
                f"{path.name} holds an object ({code[1]}), and loading that could run code. "
                "Save the weights alone: torch.save(model.state_dict(), FILE)."
            ) from None
        raise not_a_model(path, "a checkpoint") from None


def _plain_data() -> list[Any]:
    """What training scripts save beside the weights, and runs no code: their arguments and NumPy scores."""
    scalar = np.float64().__reduce__()[0]
    before_numpy_2 = (scalar, "numpy.core.multiarray.scalar")
    dtypes = (type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64"))
    return [argparse.Namespace, scalar, before_numpy_2, np.dtype, *dtypes]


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

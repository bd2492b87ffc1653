"""Loading a state dict strictly, from a file that may hold more than that.

1. The weights may lie anywhere in the file, under any prefix. What is outside that prefix is left out.
2. So is what belongs to a loss, a metric or an average. Any other tensor that the model lacks is an error.
3. Of several sets that fit equally, the one in the usual place is taken. Otherwise the recipe must choose.
"""

import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.graph import file_kinds
from modelbuild.graph.files import not_a_model

USUAL = re.compile(r"((model_)?state_dict\.)?((model|module)\.)*")
COMPILED = "_orig_mod."
"""What torch.compile adds to the names, at any depth."""
OF_TRAINING = re.compile(r"(^|[._])(loss(es)?|criteri(on|a)|metrics?)[._]|^(ema[._]|data_preprocessor\.)")

State = Mapping[str, Any]


@dataclass(frozen=True)
class _Weights:
    state: State
    left_out: list[str]


def load(module: Any, path: Path, key: str | None = None) -> list[str]:
    """Returns notes on what was taken. `key` is the place and prefix of the weights, if it is known."""
    found = _candidates(_read(path), module.state_dict())
    best = _best(found, module.state_dict(), path)
    place = _chosen(found, best, path, key)
    load_state(module, found[place].state, path)
    notes = []
    if (others := [other.rstrip(".") for other in best if other != place]) and key is None:
        notes.append(f"took the weights at `{place.rstrip('.')}`. `weights_key` picks {listed(others, 4)}")
    if found[place].left_out:
        notes.append(f"left out of {path.name}: {listed(found[place].left_out, 4)}")
    return notes


def state_for(module: Any, path: Path) -> State:
    found = _candidates(_read(path), module.state_dict())
    return found[_chosen(found, _best(found, module.state_dict(), path), path, None)].state


def load_state(module: Any, state: State, path: Path) -> None:
    if faults := _faults(state, module.state_dict()):
        raise BuildError("\n".join([f"{path.name} does not fit the model.", *faults]))
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise BuildError(
            f"{path.name} does not fit the model: {' '.join(str(error).split())[:400]}"
        ) from None


def _read(path: Path) -> Any:
    import safetensors.torch
    import torch

    from modelbuild.sources.torch import unpickle

    if file_kinds.identify(path) == file_kinds.TORCHSCRIPT:
        raise not_a_model(path, "a checkpoint")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(action="ignore"):
            try:
                # This refuses an archive that torch takes for TorchScript, which the other call would run.
                return torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError:
                return torch.load(path, map_location="cpu", weights_only=False, pickle_module=unpickle)
    except Exception:  # neither reader has a class for a damaged file
        raise not_a_model(path, "a checkpoint") from None


def _candidates(data: Any, wanted: State) -> dict[str, _Weights]:
    """By place and prefix, such as "state_dict.net.": each set of tensors that has some name of `wanted`."""
    found = {}
    for place, saved in _state_dicts(data, "", set()):
        state = dict(saved)
        if not any(COMPILED in name for name in wanted):
            state = {name.replace(COMPILED, ""): value for name, value in saved.items()}
        starts = ((name, match.end()) for name in state for match in re.finditer(r"^|\.", name))
        for prefix in sorted({name[:start] for name, start in starts if name[start:] in wanted} or [""]):
            inside = {name.removeprefix(prefix): name for name in state if name.startswith(prefix)}
            kept = {
                name: own for name, own in inside.items() if name in wanted or not OF_TRAINING.search(name)
            }
            weights = {name: state[own] for name, own in kept.items()}
            found[place + prefix] = _Weights(weights, sorted(state.keys() - kept.values()))
    return found


def _best(found: Mapping[str, _Weights], wanted: State, path: Path) -> list[str]:
    """Those with the most of the model's names, and then the fewest faults."""
    if not found:
        raise BuildError(f"{path.name} holds no state dict.")
    fit = {
        place: (len(each.state.keys() & wanted.keys()), -len(_faults(each.state, wanted)))
        for place, each in found.items()
    }
    most = max(fit.values())
    return [place for place in found if fit[place] == most][: None if most[0] else 1]


def _chosen(found: Mapping[str, _Weights], best: list[str], path: Path, key: str | None) -> str:
    names = [place.rstrip(".") for place in best]
    if key is not None:
        if (place := f"{key.rstrip('.')}.") not in found:
            raise BuildError(f"{path.name} has no weights for this model at {key}. {closest(key, names)}")
        return place
    usual = best if len(best) == 1 else [place for place in best if USUAL.fullmatch(place)]
    if len(usual) != 1:
        raise BuildError(
            f"{path.name} holds several state dicts that fit: {listed(names)}. "
            "Pick one with the `torch` source's `weights_key`, or save it alone."
        )
    return usual[0]


def _state_dicts(data: Any, place: str, seen: set[int]) -> Iterator[tuple[str, State]]:
    import torch

    if id(data) in seen or not isinstance(data, Mapping | list | tuple):
        return
    seen.add(id(data))
    if isinstance(data, Mapping) and _is_module(data):
        yield place, dict(_of_module(data, ""))
        return
    items = list(data.items() if isinstance(data, Mapping) else enumerate(data))
    if any(isinstance(key, str) and isinstance(value, torch.Tensor) for key, value in items):
        yield place, {str(key): value for key, value in items}
    for key, value in items:
        yield from _state_dicts(value, f"{place}{key}.", seen)


def _is_module(data: Mapping[str, Any]) -> bool:
    return all(isinstance(data.get(part), Mapping) for part in ("_parameters", "_buffers", "_modules"))


def _of_module(module: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """The state dict of a module that was saved whole, from its attributes."""
    for name, tensor in (*module["_parameters"].items(), *module["_buffers"].items()):
        if tensor is not None and name not in module.get("_non_persistent_buffers_set", ()):
            yield prefix + name, tensor
    for name, child in module["_modules"].items():
        if isinstance(child, Mapping) and _is_module(child):
            yield from _of_module(child, f"{prefix}{name}.")


def _faults(state: State, wanted: State) -> list[str]:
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

"""From a model's outputs to a prediction, by a built-in decoder or the user's function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks.decoders import boxes, detr, keypoints, masks, softmax, ssd, yolo
from modelbuild.check.tasks.prediction import MOST_OBJECTS, Context, Prediction

BUILT_IN = {
    module.__name__.rpartition(".")[2]: module
    for module in (boxes, detr, keypoints, masks, softmax, ssd, yolo)
}
DEFAULTS = {"classification": "softmax", "detection": "boxes", "segmentation": "masks", "pose": "keypoints"}
RETURNS = {
    "classification": ("scores",),
    "detection": ("boxes", "scores", "classes"),
    "instances": ("boxes", "scores", "classes", "masks"),
    "pose": ("boxes", "scores", "classes", "keypoints"),
    "segmentation": ("class_map",),
}
"""The keys of what a user's function returns."""

Decoder = Callable[[Tensors, Context], Prediction]
Load = Callable[[str], Callable[..., Any]]


def check(task: Mapping[str, Any]) -> None:
    """That a built-in decoder suits the kind, and takes the arguments."""
    name = task["decoder"]
    if ":" in name:
        return
    module = BUILT_IN[name]
    if task["kind"] not in module.KINDS:
        raise BuildError(
            f"the decoder `{name}` is for {' or '.join(module.KINDS)}, not {task['kind']}.",
            ("task", "decoder"),
        )
    taken = dict(list(inspect.signature(module.decode).parameters.items())[2:])
    for key, value in task["args"].items():
        if key not in taken:
            hint = closest(key, taken)
            raise BuildError(f'the decoder `{name}` has no argument "{key}". {hint}', ("task", "args", key))
        default = taken[key].default
        if isinstance(default, bool | float) and not isinstance(value, type(default) | int):
            raise BuildError(f"this should be a value such as {str(default).lower()}.", ("task", "args", key))


def decoder(task: Mapping[str, Any], load: Load) -> Decoder:
    """`load` imports a user's function. Objects come best first, from the context's `min_score` on."""
    name, args = task["decoder"], task["args"]
    function = load(name) if ":" in name else None

    def decode(outputs: Tensors, context: Context) -> Prediction:
        real = {
            key: value.astype(np.float32, copy=False) if value.dtype.kind == "f" else value
            for key, value in outputs.items()
        }
        if function:
            found = _from_user(function(real, **args), context)
        else:
            found = BUILT_IN[name].decode(real, context, **args)
        if found.boxes is not None:
            is_valid = (found.scores >= context.min_score) & np.isfinite(found.boxes).all(1)
            order = np.argsort(-found.scores, kind="stable")
            found = found.take(order[is_valid[order]][:MOST_OBJECTS])
        count = len(context.names) if context.names else np.inf
        if len(stray := found.classes[(found.classes < 0) | (found.classes >= count)]):
            raise BuildError(
                f"the model gives class {stray[0]}, for which the task has no name.", ("task", "classes")
            )
        return found

    return decode


def _from_user(given: Any, context: Context) -> Prediction:
    """The user's positions are shares of the input, and masks are booleans or probabilities."""
    keys = RETURNS[context.kind]
    try:
        values = {key: np.asarray(given[key], np.float32) for key in keys}
        if context.kind == "segmentation":
            height, width = values["class_map"].shape[-2:]
            return masks.from_class_map(values["class_map"].reshape(height, width).astype(np.int32))
        scores = values["scores"].ravel()
        if context.kind == "classification":
            context.check_count(len(scores))
            order = np.argsort(-scores, kind="stable")
            return Prediction(scores[order], order)

        def each(key: str) -> np.ndarray:
            return values[key].reshape(len(scores), *(values[key].shape[-2:] if len(scores) else (1, 3)))

        return Prediction(
            scores,
            values["classes"].reshape(len(scores)).astype(int),
            values["boxes"].reshape(len(scores), 4) * context.extent,
            each("keypoints") * [*context.extent[:2], 1] if "keypoints" in keys else None,
            each("masks") - 0.5 if "masks" in keys else None,
        )
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise BuildError(
            f"for {context.kind}, the decoder must return a dict of arrays: {', '.join(keys)} "
            f"({type(error).__name__}: {error}).",
            ("task", "decoder"),
        ) from None

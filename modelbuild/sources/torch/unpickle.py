"""A `pickle_module` for torch.load that imports nothing and calls nothing which the file names.

Tensors and plain containers are rebuilt. Every other class or function, such as a trainer's settings or
a whole module, becomes a `Foreign`.
"""

import collections
import pickle
from typing import Any

import torch
from torch import _utils


class Foreign(dict[Any, Any]):
    """Takes whatever a pickle does to an object, and keeps its items and attributes."""

    dump_patches = False
    """torch asks this of a module's class, in files from before version 1.6."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)

    def __call__(self, *_: Any, **__: Any) -> "Foreign":
        return Foreign()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    append = extend = add = __call__


KNOWN = {
    "builtins.set": set,
    "__builtin__.set": set,
    "collections.OrderedDict": collections.OrderedDict,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, arguments, __: rebuild(*arguments),
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
    "torch._utils._rebuild_tensor": _utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": _utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": _utils._rebuild_tensor_v3,
    **{str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)},
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return KNOWN.get(f"{module}.{name}", Foreign)


def load(file: Any, **options: Any) -> Any:
    return Unpickler(file, **options).load()

"""Samples: inputs with the outputs that they must give, and how a step stores them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.api.port import Port

Runner: TypeAlias = "Callable[[Tensors], Tensors]"

INDEX = "samples.json"
DATA = "samples.data"


@dataclass(frozen=True)
class Sample:
    inputs: Tensors
    outputs: Tensors = field(default_factory=dict)

    def fits(self, ports: Iterable[Port]) -> bool:
        """Whether the inputs are those of `ports`, with their types and fixed sizes."""
        return all(
            (value := self.inputs.get(port.name)) is not None
            and value.dtype.name == port.dtype
            and (port.shape is None or _matches(port.shape, value.shape))
            for port in ports
        )


def _matches(declared: list[int | str | None], actual: tuple[int, ...]) -> bool:
    return len(declared) == len(actual) and all(
        not isinstance(dim, int) or dim == size for dim, size in zip(declared, actual, strict=True)
    )


def digest(tensors: Tensors) -> bytes:
    """Equal for equal values, whatever their names."""
    parts = (hashlib.sha256(np.asarray(value).tobytes()).digest() for value in tensors.values())
    return b"".join(sorted(parts))


def save(samples: Iterable[Sample], folder: Path) -> int:
    """Write the samples one at a time, and return how many there were."""
    names = []
    with (folder / DATA).open("wb") as file:
        for sample in samples:
            names.append([list(sample.inputs), list(sample.outputs)])
            for value in (*sample.inputs.values(), *sample.outputs.values()):
                np.save(file, np.asarray(value, order="C"), allow_pickle=False)
    (folder / INDEX).write_text(json.dumps(names), encoding="utf-8")
    return len(names)


def stream(folder: Path) -> Iterator[Sample]:
    """The samples that `save` wrote, with one in memory at a time."""
    with (folder / DATA).open("rb") as file:
        for inputs, outputs in json.loads((folder / INDEX).read_bytes()):
            yield Sample({name: np.load(file) for name in inputs}, {name: np.load(file) for name in outputs})


def load(folder: Path) -> list[Sample]:
    return list(stream(folder))

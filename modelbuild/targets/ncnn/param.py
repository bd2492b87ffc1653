"""ncnn's .param file: a line for each layer, with its type, name, blobs and numbered parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelbuild.graph import files

MAGIC = "7767517"
SIZES = {1: ("0",), 2: ("1", "0"), 3: ("2", "1", "0"), 4: ("2", "11", "1", "0")}
"""By rank, the parameters in which Input, MemoryData and Reshape hold a shape: (c, d, h, w)."""
BATCH_AXES = {"12", "13"}
"""The parameters of a Reshape from or to a batch of several."""
HINTS = "-23330"
"""The shapes of a layer's outputs, each as rank, w, h, c or as rank, w, h, d, c."""


@dataclass
class Layer:
    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    parameters: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = [str(len(self.inputs)), str(len(self.outputs))]
        pairs = (f"{key}={value}" for key, value in self.parameters.items())
        return " ".join([f"{self.kind:24}", f"{self.name:24}", *counts, *self.inputs, *self.outputs, *pairs])

    def shapes(self) -> list[list[int] | None]:
        """Of its outputs, where the file records them."""
        if self.kind in ("Input", "MemoryData"):
            sizes = (int(self.parameters.get(key, 0)) for key in SIZES[4])
            return [[size for size in sizes if size > 0] or None]
        if HINTS not in self.parameters:
            return [None] * len(self.outputs)
        numbers = [int(text) for text in self.parameters[HINTS].split(",")[1:]]
        step = len(numbers) // len(self.outputs)
        hints = (numbers[start : start + step] for start in range(0, len(numbers), step))
        return [
            ([*sizes[:2], sizes[-1]] if rank == 3 else sizes[:rank])[::-1] or None for rank, *sizes in hints
        ]


def sizes(shape: Sequence[int]) -> dict[str, str]:
    return dict(zip(SIZES[len(shape)], map(str, shape), strict=True))


def hint(shape: Sequence[int]) -> dict[str, str]:
    """For a layer with one output, in the short form where it will do: older runtimes read only that."""
    numbers = [len(shape), *shape[::-1], *[1] * (3 - len(shape))]
    return {HINTS: ",".join(map(str, [len(numbers), *numbers]))}


def read(path: Path) -> list[Layer]:
    try:
        magic, counts, *lines = filter(None, map(str.split, path.read_text(encoding="utf-8").splitlines()))
        layers = list(map(_layer, lines))
        for layer in layers:
            layer.shapes()
        if magic == [MAGIC] and int(counts[0]) == len(layers):
            return layers
    except (ValueError, ZeroDivisionError):
        pass
    raise files.not_a_model(path, "an ncnn .param file")


def _layer(words: list[str]) -> Layer:
    kind, name, reads, writes, *rest = words
    middle, end = int(reads), int(reads) + int(writes)
    if len(rest) < end:
        raise ValueError("blobs are missing")
    return Layer(kind, name, rest[:middle], rest[middle:end], dict(w.partition("=")[::2] for w in rest[end:]))


def write(layers: Sequence[Layer], path: Path) -> None:
    counts = f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"
    path.write_bytes("".join(f"{line}\n" for line in (MAGIC, counts, *layers)).encode())

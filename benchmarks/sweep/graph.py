"""Building a small graph from seeded choices."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

SIDES = (5, 6, 7, 8, 9, 10, 12, 13, 16, 17, 20, 21, 33)


class Graph:
    """Builds a graph from seeded choices. A twin has the same seed, and makes choice `changed` otherwise."""

    def __init__(self, seed: str, changed: int | None = None) -> None:
        self._seed, self._changed = seed, changed
        self.choices = 0
        self.proto = onnx.GraphProto(name="g")

    def pick(self, *options: Any) -> Any:
        draw = random.Random(f"{self._seed}/{self.choices}")
        index = draw.randrange(len(options))
        if self.choices == self._changed:
            index += draw.randrange(1, max(len(options), 2))
        self.choices += 1
        return options[index % len(options)]

    def upto(self, first: int, last: int) -> int:
        return self.pick(*range(first, last + 1))

    def shape(self, *ranks: int) -> list[int]:
        rank = self.pick(*ranks or (1, 2, 3, 4, 4, 4, 5))
        sides = SIDES if rank < 5 else (3, 4, 5, 6)
        leading = [self.pick(1, 1, 1, 2), self.pick(1, 3, 4, 8, 12)] if rank > 2 else []
        return leading + [self.pick(*sides) for _ in range(rank - len(leading))]

    def image(self, *ranks: int) -> list[int]:
        """Now and then, one that the convolution engine cuts into tiles."""
        shape = self.shape(*ranks or (3, 4, 4, 4, 4, 4, 4, 5))
        if self.upto(0, 11) == 0 and len(shape) == 4:
            return [1, self.pick(16, 24), self.pick(56, 75), self.pick(64, 91)]
        return shape

    def input(self, shape: Sequence[int]) -> str:
        """Perhaps through a layer that changes how it is stored."""
        name = f"x{len(self.proto.input)}"
        self.proto.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        before = self.pick(None, None, "Conv", "Neg")
        if before == "Conv" and len(shape) == 4:
            return self.op("Conv", name, self.weights(shape[1], shape[1], 1, 1))
        return self.op("Neg", name) if before else name

    def weights(self, *shape: int) -> np.ndarray:
        values = np.random.default_rng(shape).normal(0, 0.5, shape)
        return np.where(abs(values) < 0.01, 0.01, values).astype(np.float16).astype(np.float32)

    def operand(self, shape: Sequence[int]) -> str | np.ndarray:
        """A constant or an input that broadcasts to `shape`."""
        dims = [self.pick(size, size, 1) for size in shape][self.upto(0, len(shape)) :]
        return self.input(dims) if self.pick(False, True) and dims else self.weights(*dims)

    def op(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """An input is a tensor's name, an array, a float, or a list of integers."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                dtype = {list: np.int64, float: np.float32}.get(type(each))
                name = f"k{len(self.proto.initializer)}"
                self.proto.initializer.append(onnx.numpy_helper.from_array(np.array(each, dtype), name))
            names.append(each if isinstance(each, str) else name)
        results = [f"t{len(self.proto.node)}{'_' * index}" for index in range(outputs)]
        self.proto.node.append(onnx.helper.make_node(op, names, results, **attributes))
        return results[0]

    def axes(self, rank: int) -> list[int]:
        return [axis for axis in range(rank) if self.pick(0, 0, 1)] or [rank - 1]

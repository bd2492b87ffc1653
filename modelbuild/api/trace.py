"""One run of a model with every tensor kept, in terms that all the file formats share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from modelbuild.api.lazy import np

INPUT = "input"
CONSTANT = "constant"

# Operators by their part in the comparison, under the names that the formats give them.
SHAPES = {"shape", "shapeof", "size"}
COPIES = {"cast", "convert", "identity", "transpose", "quantize", "dequantize", "quantizelinear"}
COPIES |= {"dequantizelinear", "fakequant", "fakequantize"}
COPIES |= {"reshape", "flatten", "squeeze", "unsqueeze", "expanddims"}
MOVES = COPIES | {"pad", "padv2", "view"}
SCALINGS = {"mul", "multiply", "div", "divide", "realdiv", "batchnormalization", "batchnorminference"}
SCALINGS |= {"fusedbatchnorm", "fusedbatchnormv3"}


@dataclass(frozen=True)
class Grid:
    """Quantization: a value is (q - zero_point) * scale, for an integer q from `low` to `high`."""

    scale: np.ndarray
    zero_point: np.ndarray
    low: int
    high: int

    @classmethod
    def of(cls, data: np.ndarray, scale: np.ndarray, zero_point: np.ndarray, axis: int) -> Grid:
        """For integer `data`, with one scale for all of it or one for each index along `axis`."""

        def spread(values: np.ndarray) -> np.ndarray:
            shape = [-1 if index == axis % data.ndim else 1 for index in range(data.ndim)]
            return values.reshape(shape if values.size > 1 else ()).astype(np.float64)

        limits = np.iinfo(data.dtype)
        return cls(spread(scale), spread(zero_point), limits.min, limits.max)

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value that it can hold."""
        ends = [(end - self.zero_point) * self.scale for end in (self.low, self.high)]
        return float(np.min(ends)), float(np.max(ends))

    def real(self, integers: np.ndarray) -> np.ndarray:
        return (integers - self.zero_point) * self.scale

    def integers(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(values / self.scale) + self.zero_point, self.low, self.high)


@dataclass(eq=False, repr=False)
class Tensor:
    """`data` is as the runtime gave it, and empty for what is not an array of numbers."""

    name: str
    op: str
    data: np.ndarray
    operands: Sequence[Tensor] = ()
    grid: Grid | None = None
    """Also set for floats that were rounded to it, as by a FakeQuant."""
    readers: list[Tensor] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, np.ndarray) or self.data.dtype.kind in "OSUc":
            self.data = np.empty(0)
        self.kind = self.op.lower().replace("_", "").partition("withminmax")[0]
        self.sources = [] if self.kind in SHAPES else [tensor for tensor in self.operands if tensor.varies]
        self.varies: bool = self.op == INPUT or bool(self.sources)
        self.root: Tensor = self.sources[0].root if self.kind in COPIES and self.sources else self
        """The tensor that this is a rounded, cast or rearranged copy of; otherwise itself."""
        self.is_input: bool = self.op == INPUT or (
            self.varies and self.kind in MOVES and self.sources[0].is_input
        )
        """Whether this is an input, at most moved about."""
        for source in self.sources:
            source.readers.append(self)

    def values(self) -> np.ndarray:
        """The numbers that `data` stands for. Made anew each time, to spare memory."""
        if self.grid and self.data.dtype.kind in "iu":
            return np.asarray(self.grid.real(self.data))
        return self.data.astype(np.float64)

    def at(self, pick: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`pick(self.values())`, at the cost of only the values that it picks."""
        if not self.grid or self.data.dtype.kind not in "iu":
            return pick(self.data).astype(np.float64)
        data, zero_point, scale = map(
            pick, np.broadcast_arrays(self.data, self.grid.zero_point, self.grid.scale)
        )
        return (data - zero_point) * scale

    @cached_property
    def weights(self) -> list[Tensor]:
        """The constant operands that hold learned values: not shapes, single numbers or scales."""
        return [
            tensor
            for tensor in (() if self.kind in MOVES else self.operands)
            if not tensor.varies and tensor.data.size > 1 and (tensor.grid or tensor.data.dtype.kind == "f")
        ]

    @property
    def kernel(self) -> Tensor | None:
        """The weights of a convolution or a matrix product, as against a bias."""
        return next((tensor for tensor in self.weights if tensor.data.size > max(tensor.data.shape)), None)


@dataclass(frozen=True)
class Trace:
    tensors: Sequence[Tensor]
    """In an order in which they can be computed."""
    outputs: Sequence[Tensor]

    @cached_property
    def activations(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.varies]

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.op == INPUT]

    @property
    def weights(self) -> list[Tensor]:
        return list(dict.fromkeys(weights for tensor in self.activations for weights in tensor.weights))

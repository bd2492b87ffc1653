"""Holding tensors times a power of two, which changes no result, so that they fit FP16.

A tensor with the shift s is held as its value / 2^s, under the name NAME/scaled.
1. A product with a constant, such as a Conv, can have any shift at no cost: the constant makes up for it.
2. Sums, pools, ReLUs and moves pass a shift on. The tensors that they join are a region, with one shift.
3. In products, quotients and powers of tensors, shifts are added, subtracted and multiplied.
4. Any other operator, and an output, needs the value itself. A Mul is added wherever two shifts differ.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import names, tidy, walk

FIRST_INPUT = """
    AveragePool DepthToSpace Expand Flatten Gather GlobalAveragePool GlobalMaxPool Identity LeakyRelu MaxPool
    Neg PRelu ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Slice SpaceToDepth Split
    Squeeze Tile Transpose Unsqueeze
""".split()  # noqa: SIM905
PASSING = dict.fromkeys(FIRST_INPUT, slice(1)) | {"Pad": slice(0, 3, 2)}
PASSING |= dict.fromkeys(("Add", "Clip", "Concat", "Max", "Min", "Sub", "Sum"), slice(None))
"""Operators that pass a shift on, and the inputs that must have it."""
PRODUCTS = ("Conv", "ConvTranspose", "Div", "Gemm", "MatMul", "Mul")
LOW, HIGH = 2.0**-6, 2.0**12
"""A region whose largest value lies between these is left as it is."""
MIDDLE = 2.0**4
"""Where another is brought. Squares are only brought down to HIGH, since they span twice as many powers."""


def scale(model: onnx.ModelProto, peaks: Mapping[str, float]) -> list[str]:
    """Edit `model`, given its tensors' largest magnitudes. Return the tensors that now have a shift."""
    scaler = _Scaler(model, peaks)
    for node in model.graph.node:
        scaler.add(node)
    for output in model.graph.output:
        scaler.held(output.name, 0)
    model.graph.ClearField("node")
    model.graph.node.extend(scaler.nodes)
    tidy.tidy(model)
    return [name for name, shift in scaler.shifts.items() if shift]


class _Scaler:
    def __init__(self, model: onnx.ModelProto, peaks: Mapping[str, float]) -> None:
        self._graph, self._peaks, self._unique = model.graph, peaks, names.fresh(model)
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._copies: dict[tuple[str, float], str] = {}
        self._wanted = self._shifts_of_regions()
        self.nodes: list[onnx.NodeProto] = []
        self.shifts: dict[str, float] = defaultdict(float)

    def add(self, original: onnx.NodeProto) -> None:
        node = onnx.NodeProto.FromString(original.SerializeToString())
        shift, operands = self._plan(node)
        node.input[:] = [self.held(name, operands.get(index, 0)) for index, name in enumerate(node.input)]
        for name in set(walk.reads(original)) - set(original.input):
            self.held(name, 0)
        for index, name in enumerate(original.output if shift else ()):
            self.shifts[name] = shift
            node.output[index] = self._copies[name, shift] = self._unique(f"{name}/scaled")
        self.nodes.append(node)

    def held(self, name: str, shift: float) -> str:
        """The name of a tensor that holds `name` with this shift."""
        own = self.shifts[name]
        if not name or shift == own == 0:
            return name
        if (name, shift) not in self._copies:
            if name in self._constants:
                copy = self._constant(name, onnx.numpy_helper.to_array(self._constants[name]) / 2.0**shift)
            else:
                copy = self._unique(f"{name}/scaled") if shift else name
                operands = [self.held(name, own), self._constant(name, np.array(2.0 ** (own - shift)))]
                self.nodes.append(onnx.helper.make_node("Mul", operands, [copy], self._unique(f"{name}/Mul")))
            self._copies[name, shift] = copy
        return self._copies[name, shift]

    def _constant(self, name: str, values: np.ndarray) -> str:
        tensor = onnx.numpy_helper.from_array(np.asarray(values, np.float32), self._unique(f"{name}/scaled"))
        self._graph.initializer.append(tensor)
        return tensor.name

    def _plan(self, node: onnx.NodeProto) -> tuple[float, dict[int, float]]:
        """The shift of the node's results, and those of its inputs by index."""
        op, has = node.op_type, [self.shifts[name] for name in node.input]
        # What has no peak is no float, or lies inside a fused stage. It takes the shift that comes.
        wanted = self._wanted.get(node.output[0])
        if op in PASSING:
            shift = next(filter(None, has), 0) if wanted is None else wanted
            return shift, dict.fromkeys(range(len(has))[PASSING[op]], shift)
        if exponent := self._exponent(node):
            shift = self._unless_out_of_range(node, has[0] * exponent)
            return shift, {0: shift / exponent}
        if op not in PRODUCTS or wanted is None:
            return 0, {}
        sign = -1 if op == "Div" else 1
        is_constant = [name in self._constants for name in node.input[:2]]
        shift = wanted if any(is_constant) else self._unless_out_of_range(node, has[0] + sign * has[1])
        if node.input[0] == node.input[1] and op != "Div":
            return shift, {0: shift / 2, 1: shift / 2, 2: shift}
        if is_constant[1]:
            return shift, {0: has[0], 1: sign * (shift - has[0]), 2: shift}
        return shift, {0: shift - sign * has[1], 1: has[1], 2: shift}

    def _unless_out_of_range(self, node: onnx.NodeProto, shift: float) -> float:
        name = node.output[0]
        fits = not self._peaks.get(name) or LOW <= self._peaks[name] / 2.0**shift <= HIGH
        return shift if fits and (shift or not self._wanted.get(name)) else self._wanted[name]

    def _exponent(self, node: onnx.NodeProto) -> float | None:
        if node.op_type == "Pow" and (tensor := self._constants.get(node.input[1])):
            return onnx.numpy_helper.to_array(tensor).item() if math.prod(tensor.dims) == 1 else None
        return {"Sqrt": 0.5, "Reciprocal": -1.0}.get(node.op_type)

    def _shifts_of_regions(self) -> dict[str, float]:
        regions = {name: [name] for name in self._peaks}
        needed, squares = {port.name for port in (*self._graph.input, *self._graph.output)}, set()
        for node in self._graph.node:
            if node.op_type in PASSING:
                joined = [
                    name for name in (*node.input[PASSING[node.op_type]], *node.output) if name in regions
                ]
                for name in joined[1:]:
                    small, large = sorted((regions[joined[0]], regions[name]), key=len)
                    if small is not large:
                        large += small
                        regions |= dict.fromkeys(small, large)
            elif node.op_type not in PRODUCTS and not self._exponent(node):
                needed.update(walk.reads(node))
            elif self._exponent(node) == 2 or node.input[:1] == node.input[1:2]:
                squares.update(node.output)
        shifts: dict[str, float] = {}
        for region in {id(region): region for region in regions.values()}.values():
            peak, shift = max(self._peaks[name] for name in region), 0
            # Small values gain nothing by being raised, if they must come down again.
            # A tensor of zeros says nothing of how far it could be raised.
            can_rise = needed.isdisjoint(region) and all(self._peaks[name] for name in region)
            if HIGH < peak < math.inf or (peak < LOW and can_rise):
                top = MIDDLE if squares.isdisjoint(region) else HIGH
                # It is even, so that a root has a whole one.
                shift = 2 * math.ceil(math.log2(peak / top) / 2)
            shifts |= dict.fromkeys(region, shift)
        return shifts

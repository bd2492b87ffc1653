"""Removing the transposes that onnx2tf leaves between its NHWC layers.

A region is a connected set of operators that work in any order of the axes. It is given the order in which
the fewest values are transposed at its borders.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np
from modelbuild.targets.tflite import any_order, ports
from modelbuild.targets.tflite.litert import Interpreter

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

Order = tuple[int, ...]


def optimize(file: Flatbuffer) -> None:
    """For a file in which no size is dynamic. onnx2tf calls some so all the same, and LiteRT knows better."""
    for detail in Interpreter(file.content(), keep_all=True).details():
        if detail["index"] < len(file.tensors):
            tensor = file.tensors[detail["index"]]
            tensor.shape = tensor.shapeSignature = detail["shape"].tolist()
    file.graph.operators = [part for each in file.graph.operators for part in _keeping_axes(file, each)]
    _join_transposes(file)
    # A region that feeds itself through a transpose seems to gain every time, so the gain is measured.
    least = math.inf
    while (values := _transposed_values(file)) < least and _Regions(file).reorder():
        least = values
        _join_transposes(file)
    file.graph.operators = [part for each in file.graph.operators for part in _without_gather(file, each)]


class _Regions:
    def __init__(self, file: Flatbuffer) -> None:
        self._file, operators = file, file.graph.operators
        self._makers = {index: operator for operator in operators for index in operator.outputs}
        self._readers = defaultdict(list)
        for operator in operators:
            for index in operator.inputs:
                self._readers[index].append(operator)
        self._data = {each: data for each in operators if (data := any_order.data_inputs(file, each))}

    def reorder(self) -> bool:
        """Whether a region gained. Its neighbours, whose borders have changed, wait for the next pass."""
        file, seen, touched = self._file, set[Any](), set[Any]()
        before, after = defaultdict[Any, list[Any]](list), defaultdict[Any, list[Any]](list)
        for first in (operator for operator in self._data if operator not in seen):
            seen.update(region := self._region(first))
            inputs, outputs = self._borders(region)
            around = [self._makers.get(index) for index in inputs]
            around += [reader for index in outputs for reader in self._readers[index]]
            transposes = {each: order for each in around if (order := _order(file, each))}
            same = tuple(range(len(file.shape(first.outputs[0]))))
            orders = [same, *(way for each in transposes.values() for way in (each, _inverse(each)))]
            best = min(dict.fromkeys(orders), key=lambda order: self._cost(region, inputs, outputs, order))
            if best != same and touched.isdisjoint(transposes):
                touched.update(transposes)
                self._move(region, best, before, after)
        file.graph.operators = [
            added for each in file.graph.operators for added in (*before[each], each, *after[each])
        ]
        return bool(touched)

    def _region(self, first: Any) -> dict[Any, None]:
        region, pending = {first: None}, [first]
        while pending:
            operator = pending.pop()
            for index in (*self._computed(operator), *operator.outputs):
                readers = (each for each in self._readers[index] if each in self._data)
                for other in (self._makers.get(index), *readers):
                    if other in self._data and other not in region:
                        region[other] = None
                        pending.append(other)
        return region

    def _computed(self, operator: Any) -> list[int]:
        indices = (operator.inputs[position] for position in self._data[operator])
        return [index for index in indices if not self._file.is_constant(index)]

    def _borders(self, region: dict[Any, None]) -> tuple[list[int], list[int]]:
        made = dict.fromkeys(index for operator in region for index in operator.outputs)
        read = dict.fromkeys(index for operator in region for index in self._computed(operator))
        return [x for x in read if x not in made], [y for y in made if self._outside(y, region)]

    def _outside(self, index: int, region: dict[Any, None]) -> list[Any]:
        """Who else reads a tensor. None stands for the application."""
        readers = [reader for reader in self._readers[index] if reader not in region]
        return readers + [None] * (index in self._file.graph.outputs)

    def _cost(self, region: dict[Any, None], inputs: list[int], outputs: list[int], order: Order) -> int:
        file, same, moves = self._file, tuple(sorted(order)), list[tuple[Sequence[int], Order]]()
        for index in inputs:
            earlier = _order(file, maker := self._makers.get(index))
            if not earlier:
                moves.append((file.shape(index), order))
            elif order != same or not self._outside(index, region):
                moves.append((file.shape(maker.inputs[0]), _taken(earlier, order)))  # type: ignore[union-attr]
        for index in outputs:
            wanted = {_order(file, reader) or same for reader in self._outside(index, region)}
            moves += [(_taken(file.shape(index), order), _taken(_inverse(order), each)) for each in wanted]
        return sum(math.prod(shape) for shape, each in moves if _moves_values(shape, each))

    def _move(self, region: dict[Any, None], order: Order, before: Any, after: Any) -> None:
        """Put the region between transposes, most of which will cancel those that are there."""
        file, moved = self._file, {}
        for operator in (each for each in file.graph.operators if each in region):
            for position in self._data[operator]:
                if file.is_constant(index := operator.inputs[position]):
                    operator.inputs[position] = _transposed_constant(file, index, order)
                    continue
                if index not in moved:
                    moved[index] = _twin(file, index, order)
                    before[operator].append(_transpose(file, index, moved[index], order))
                operator.inputs[position] = moved[index]
            for position, index in enumerate(operator.outputs):
                operator.outputs[position] = moved[index] = _twin(file, index, order)
                if self._outside(index, region):
                    after[operator].append(_transpose(file, moved[index], index, _inverse(order)))
                else:
                    file.rename(moved[index], file.name(index))
            any_order.reorder(file, operator, order)


def _transposed_values(file: Flatbuffer) -> int:
    return sum(math.prod(file.shape(each.outputs[0])) for each in file.graph.operators if _order(file, each))


def _join_transposes(file: Flatbuffer) -> None:
    """Two in a row become one, as do equal ones. One that moves no value is a RESHAPE, or goes."""
    sources: dict[int, tuple[int, Order]] = {}
    made: dict[tuple[int, Order], int] = {}
    same: dict[int, int] = {}
    for place, operator in enumerate(file.graph.operators):
        operator.inputs = [same.get(index, index) for index in operator.inputs]
        if not (order := _order(file, operator)):
            continue
        source, (result,) = operator.inputs[0], operator.outputs
        if source in sources:
            source, order = sources[source][0], _taken(sources[source][1], order)
        sources[result] = source, order
        is_identity = order == tuple(sorted(order))
        same[result] = made.setdefault((source, order), source if is_identity else result)
        file.graph.operators[place] = _transpose(file, source, result, order)
    file.drop_unread_operators()


def _keeping_axes(file: Flatbuffer, operator: Any) -> list[Any]:
    """A reduction that drops axes of an image keeps them, before a RESHAPE: then it works in any order."""
    if file.kind(operator) not in any_order.REDUCTIONS or operator.builtinOptions.keepDims:
        return [operator]
    (source, axes), (result,) = operator.inputs, operator.outputs
    if len(shape := file.shape(source)) != 4 or not file.is_constant(axes):
        return [operator]
    kept = operator.outputs[0] = file.add_like(result, f"{file.name(result)}/kept")
    sizes = [1 if axis in file.values(axes) % 4 else size for axis, size in enumerate(shape)]
    file.tensors[kept].shape = file.tensors[kept].shapeSignature = sizes
    operator.builtinOptions.keepDims = True
    return [operator, _reshape(file, kept, result)]


def _without_gather(file: Flatbuffer, operator: Any) -> list[Any]:
    """A shuffle as a TRANSPOSE. GATHER copies the values of the last axis one by one, and on no delegate."""
    if not (groups := any_order.shuffled_groups(file, operator)):
        return [operator]
    source, (result,), axis = operator.inputs[0], operator.outputs, operator.builtinOptions.axis
    shape, split = file.shape(source), file.add_like(source, f"{file.name(result)}/groups")
    sizes = [math.prod(shape[:axis]), groups, shape[axis] // groups, math.prod(shape[axis:][1:])]
    file.tensors[split].shape = file.tensors[split].shapeSignature = sizes
    mixed = _twin(file, split, (0, 2, 1, 3))
    return [
        _reshape(file, source, split),
        _transpose(file, split, mixed, (0, 2, 1, 3)),
        _reshape(file, mixed, result),
    ]


def _reshape(file: Flatbuffer, source: int, result: int) -> Any:
    return ports.reshape(file, source, result, file.shape(result))


def _transpose(file: Flatbuffer, source: int, result: int, order: Order) -> Any:
    if not _moves_values(file.shape(source), order):
        return _reshape(file, source, result)
    constant = file.add_constant(f"{file.name(result)}/order", np.array(order, np.int32))
    return file.operator("TRANSPOSE", [source, constant], [result])


def _twin(file: Flatbuffer, index: int, order: Order) -> int:
    twin = file.add_like(index, f"{file.name(index)}/transposed")
    file.tensors[twin].shape = file.tensors[twin].shapeSignature = [*_taken(file.shape(index), order)]
    return twin


def _transposed_constant(file: Flatbuffer, index: int, order: Order) -> int:
    shape = file.shape(index)
    if math.prod(shape) == 1 and len(shape) <= 1:
        return index
    values = file.values(index).reshape([1] * (len(order) - len(shape)) + shape)
    return file.add_constant(file.name(index), values.transpose(order))


def _order(file: Flatbuffer, operator: Any) -> Order | None:
    """That of a TRANSPOSE."""
    if operator and file.kind(operator) == "TRANSPOSE" and file.is_constant(operator.inputs[1]):
        return tuple(file.values(operator.inputs[1]).tolist())
    return None


def _moves_values(shape: Sequence[int], order: Order) -> bool:
    long = [axis for axis in order if shape[axis] > 1]
    return long != sorted(long)


def _taken(values: Sequence[int], order: Order) -> Order:
    return tuple(values[axis] for axis in order)


def _inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))

"""Seeded graphs and their twins, with what onnxruntime makes of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx

from benchmarks.sweep import arithmetic, moves, windows
from benchmarks.sweep.graph import Graph
from modelbuild.api.errors import BuildError
from modelbuild.graph import interface
from modelbuild.graph.run import Session

FAMILIES = {each.__name__: each for module in (windows, arithmetic, moves) for each in module.FAMILIES}
TOLERANCE = 3e-3
"""Of the largest result. The constants of a blob are FP16."""
CONTRASTS = (1, 1 / 128)
Tensors = dict[str, np.ndarray]


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list[Tensors]
    results: list[np.ndarray]
    twin: Case | None = None
    blobs: dict[bool, bytes | str] = field(default_factory=dict)
    """With hardware stages on and off: the blob, or why there is none."""


def build(name: str, seed: int, changed: int | None = None) -> tuple[onnx.ModelProto, int]:
    """The model, which may be invalid, and how many choices it took."""
    g = Graph(f"{name}/{seed}", changed)
    y = FAMILIES[name](g)
    if after := g.pick(None, None, None, "Relu", "LeakyRelu"):
        y = g.op(after, y)
    g.proto.output.append(onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None))
    model = onnx.helper.make_model(g.proto, ir_version=7, opset_imports=[onnx.helper.make_opsetid("", 12)])
    return model, g.choices


def case_of(name: str, model: onnx.ModelProto) -> Case | None:
    """None if onnxruntime refuses the graph, or its result is empty or not finite."""
    random = np.random.default_rng(0)
    # No two values of a small input are equal, so an ArgMax has no ties.
    noise = {
        port.name: (random.permutation(count) % 1999 / min(count, 1999) * 4 - 2.01).reshape(shape)
        for port in interface.inputs(model)
        for shape in [np.array(port.shape, int)]
        for count in [shape.prod()]
    }
    inputs = [
        {name: (x.astype(np.float16) * np.float32(contrast)) for name, x in noise.items()}
        for contrast in CONTRASTS
    ]
    try:
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        session = Session(model)
        results = [next(iter(session(each).values())) for each in inputs]
    except (BuildError, onnx.shape_inference.InferenceError):
        return None
    if not all(result.size and (abs(result) < 6e4).all() for result in results):
        return None
    # Where a rounded-up window would start in the padding, ONNX's inference counts it and onnxruntime not.
    output = model.graph.output[0]
    output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, results[0].shape))
    del model.graph.value_info[:]
    return Case(name, model, inputs, results)


def draw(family: str, seeds: Iterable[int]) -> Iterator[Case]:
    for seed in seeds:
        model, choices = build(family, seed)
        if case := case_of(f"{family} {seed}", model):
            yield case
            # Only a twin with the same ports could have the same blob.
            for changed in map(int, np.random.default_rng(seed).permutation(choices)[:8]):
                other = build(family, seed, changed)[0]
                if other.graph.input != model.graph.input or other == model:
                    continue
                twin = case_of(f"{family} {seed} twin", other)
                if twin and TOLERANCE < max(map(error, twin.results, case.results)) < np.inf:
                    twin.twin = case
                    yield twin
                    break


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape and not actual.size == expected.size == 1:
        return np.inf
    # FP16 has no numbers between 0 and 6e-5 that the compiler keeps.
    worst = np.abs(actual - expected).max() / max(np.abs(expected).max(), 0.02)
    return float(np.nan_to_num(worst, nan=1e9))

"""Detections are a set: two runtimes that round differently list them differently.

Among the outputs that TopK or NonMaxSuppression has picked:

1. Rows past the count mean nothing.
2. Where rows are sorted by score, the scores stay in place, and so only near-tied rows can swap.
   Where they are not, a minority of the rows can.
3. Of the rows that tie with the last, a runtime may keep others. If that is most of a long list, as in an
   untrained detector, the tie must be as close as float32's rounding, and only the scores are compared.
   Suppression among such ties may also leave another number of rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph import walk
from modelbuild.graph.varying import varying

WIDEST = 128
"""The columns of an output that tell its rows apart. A mask has far more."""
NEAR = 0.05
"""How far a row's counterpart may be, as a share of each column's size. The error measure then judges it."""
LONG = 16
EXACT_TIE = 1e-4


@dataclass
class Detections:
    picked: Collection[str] = ()
    """The outputs that depend on TopK or NonMaxSuppression."""
    suppressed: Collection[str] = ()
    """Those that depend on the latter, one of which may be the count."""
    undecided: int = 0
    """On how many samples most rows could not be compared."""

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Detections:
        return cls(
            _after(model, {"TopK", "NonMaxSuppression", "DetectionOutput"}),
            _after(model, {"NonMaxSuppression"}),
        )

    def trimmed(self, actual: Tensors, expected: Tensors) -> tuple[Tensors, Tensors]:
        """Both with as many rows, if one list is longer only by rows that tie with the other's last."""
        names = [name for name in expected if name in self.suppressed and name in actual]
        counts = {(np.shape(actual[name])[:1], np.shape(expected[name])[:1]) for name in names}
        if len(counts) != 1 or len(lengths := set(itertools.chain(*counts.pop()))) != 2:
            return actual, expected
        if (count := min(lengths)) < LONG:
            return actual, expected
        longer = actual if len(actual[names[0]]) > count else expected
        table = np.hstack([np.reshape(longer[name], (max(lengths), -1))[:, :WIDEST] for name in names])
        is_score = (table % 1 != 0).any(0) & (np.diff(table, axis=0) <= 0).all(0)
        if not (is_score & (np.ptp(table[count - 1 :], axis=0) <= EXACT_TIE * table[0])).any():
            return actual, expected
        return (
            {**actual, **{name: actual[name][:count] for name in names}},
            {**expected, **{name: expected[name][:count] for name in names}},
        )

    def aligned(self, actual: Tensors, expected: Tensors, tolerance: float) -> tuple[Tensors, Tensors]:
        """Both, with the rows of `actual` in the order of `expected`, and zeros past the count."""
        actual, expected = self.trimmed(actual, expected)
        names = [name for name in expected if name in self.picked]
        if not names or any(actual[name].shape != expected[name].shape for name in names):
            return actual, expected
        counts = [name for name in names if name in self.suppressed and _is_count(name, expected, names)]
        tables = [name for name in names if name not in counts]
        shapes = [expected[name].shape for name in tables]
        lead = _rows_shape(shapes)
        if not lead or not all(expected[name].size for name in tables):
            return actual, expected
        items = math.prod(lead[:-1])
        ours, theirs = (
            [np.array(side[name], order="C").reshape(items, lead[-1], -1) for name in tables]
            for side in (actual, expected)
        )
        has_count = len(counts) == 1 and expected[counts[0]].size == items
        is_undecided = False
        for item in range(items):
            count = int(expected[counts[0]].flat[item]) if has_count else lead[-1]
            for table in (*ours, *theirs):
                table[item, count:] = 0
            rows = [[table[item, :count] for table in side] for side in (ours, theirs)]
            is_undecided |= 2 * _reorder(rows[0], rows[1], tolerance) > count
        self.undecided += is_undecided

        def joined(side: Tensors, parts: list[np.ndarray]) -> Tensors:
            return {**side, **{name: parts[i].reshape(shapes[i]) for i, name in enumerate(tables)}}

        return joined(actual, ours), joined(expected, theirs)


def _after(model: onnx.ModelProto, operators: set[str]) -> set[str]:
    live, reached = varying(model), set[str]()
    for node in model.graph.node:
        inner = (each for body in walk.subgraphs(node) for graph in walk.graphs(body) for each in graph.node)
        picks = not operators.isdisjoint(each.op_type for each in (node, *inner))
        if (picks and not live.isdisjoint(node.output)) or not reached.isdisjoint(walk.reads(node)):
            reached.update(node.output)
    return reached & {output.name for output in model.graph.output}


def _rows_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The batch, if any, and the number of rows: what the tables' shapes begin with."""
    if len(shapes) == 1:
        return shapes[0][:-1]
    common = itertools.takewhile(lambda sizes: len(set(sizes)) == 1, zip(*shapes, strict=False))
    return tuple(sizes[0] for sizes in common)


def _is_count(name: str, expected: Tensors, names: list[str]) -> bool:
    """One whole number for each item of the batch, beside tables of a higher rank with so many rows."""
    value, others = expected[name], [expected[other] for other in names if other != name]
    return (
        bool(others)
        and all(other.ndim > 1 and other.size > len(other) == value.size for other in others)
        and bool(np.all((value % 1 == 0) & (value >= 0) & (value <= others[0].shape[1])))
    )


def _reorder(actual: list[np.ndarray], expected: list[np.ndarray], tolerance: float) -> int:
    """Edit the tables `actual` in place, and return how many of their rows cannot be compared."""
    ours, theirs = (
        np.hstack([table[:, :WIDEST] for table in side], dtype=np.float64) for side in (actual, expected)
    )
    if len(theirs) < 2 or not np.isfinite([ours, theirs]).all():
        return 0
    is_whole = (theirs % 1 == 0).all(0)
    sizes = np.where(is_whole, 1, np.abs(theirs).max(0))
    ours, theirs = ours / sizes, theirs / sizes
    apart = np.abs(ours - theirs)
    misfits = np.flatnonzero(apart.max(1) > min(tolerance, NEAR)).tolist()
    is_sorted = ~is_whole & (np.diff(theirs, axis=0) <= 0).all(0)
    if not is_sorted.any():  # the scores may all have saturated
        is_sorted = np.hstack(
            [(table[:, :WIDEST] == 1).all(0) & (table.dtype.kind == "f") for table in expected]
        )
    score = min(np.flatnonzero(is_sorted), key=lambda column: apart[:, column].max(), default=None)
    if score is None and (2 * len(misfits) > len(theirs) or len(theirs) <= theirs.shape[1]):
        return 0

    counterparts: dict[int, int] = {}
    free = list(misfits)
    for row in misfits:
        distances = np.abs(ours[free] - theirs[row]).max(1)
        near = NEAR
        if score is not None:
            if len(theirs) >= LONG and theirs[row, score] - theirs[-1, score] <= EXACT_TIE:
                near = min(tolerance, NEAR)  # a neighbouring anchor may have been kept in its place
            distances[np.abs(theirs[free, score] - theirs[row, score]) > 2 * tolerance] = np.inf
        if distances.min() <= near:
            counterparts[row] = free.pop(int(distances.argmin()))
    lost = [row for row in misfits if row not in counterparts]
    are_few = 2 * len(lost) <= len(theirs)
    is_cut = score is not None and (are_few or len(theirs) >= LONG)
    if is_cut:
        above_last = np.abs(np.r_[theirs[lost, score], ours[free, score]] - theirs[-1, score])
        is_cut = bool(np.all(above_last <= 2 * (tolerance if are_few else min(tolerance, EXACT_TIE))))
    for table, wanted in zip(actual, expected, strict=True):
        rest = wanted[lost] if is_cut else table[free]
        table[list(counterparts)] = table[list(counterparts.values())]
        table[lost] = rest
    return len(lost) if is_cut else 0

"""Finding, by value alone, which tensors of A those of B are. Names are never looked at.

1. Two tensors are candidates if they hold as many values, in any order of axes.
2. They match if they differ by less than `ACCEPT` of what A's varies about its mean. With few values, less.
3. Among equally good matches the last wins, which picks a FakeQuant over the Relu before it.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from modelbuild.api.trace import Tensor
from modelbuild.check.diff import measure
from modelbuild.check.diff.measure import Layout, Match

ACCEPT = 0.25
"""The largest difference, as a share of how much the tensor itself varies, that makes a match."""
CHANCE = 1e-4
"""How likely two unrelated tensors may be to match. It lowers `ACCEPT` for those with few values."""
PROBES = 2048
"""Every two tensors of a size are compared on this many values, and only the nearest in full."""
SHORTLIST = 12
EXACT = 1e-6
"""Errors that differ by less than this are equal."""


def candidates(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> dict[Tensor, list[Match]]:
    """For each of B's tensors `theirs` that has any, its equally good matches among A's `ours`.

    A match is dropped when another tensor of B fits that of A twice as well: a convolution before
    its bias is near to the layer's result, but is not it.
    """
    limit = functools.cache(_limit)
    found = defaultdict(list)
    least: dict[Tensor, float] = defaultdict(lambda: np.inf)
    for a, b, layout in _shortlist(ours, theirs):
        if (match := measure.measure(a, b, layout)).error <= limit(a):
            found[b].append(match)
            least[a] = min(least[a], match.error)
    kept: dict[Tensor, list[Match]] = {}
    for b in filter(found.__contains__, theirs):
        is_copy_of_kept = b.root is not b and b.sources[0] in kept
        mutual = [match for match in found[b] if is_copy_of_kept or match.error <= 2 * least[match.a] + EXACT]
        if mutual:
            kept[b] = ties(mutual)
    return kept


def one_to_one(ours: Sequence[Tensor], choices: Sequence[list[Match]]) -> list[Match]:
    """At most one match from each list, and one for each tensor of A.

    Ties go to equal shapes, then last to last: a layer's result is what its FakeQuant gives, not its Relu.
    """
    place = {tensor: index for index, tensor in enumerate(ours)}

    def preference(match: Match) -> tuple[bool, bool, int]:
        a, b = match.a.data.shape, match.b.data.shape
        return a == b, sorted(a) == sorted(b), place[match.a]

    chosen: dict[Tensor, Match] = {}
    for matches in reversed(choices):
        if free := [match for match in matches if match.a not in chosen]:
            match = max(free, key=preference)
            chosen[match.a] = match
    return list(reversed(chosen.values()))


def ties(matches: list[Match]) -> list[Match]:
    """The best matches, and those with their rounded copies."""
    least = min(match.error for match in matches)
    roots = {match.a.root for match in matches if match.error <= 1.05 * least}
    copies = [match for match in matches if match.a.root in roots]
    return [match for match in copies if match.error <= 2 * least + EXACT or match.a.grid]


def _limit(tensor: Tensor) -> float:
    """The largest error that identifies `tensor`. None does, if it has one value or one that dominates."""
    values = _tame(tensor.values()).ravel()
    squares = np.square(values - values.mean())
    if not (variation := squares.sum()):
        return -1.0
    # The participation ratio: how many of the values carry the variation.
    count = 1 / np.square(squares / variation).sum()
    if count < 1.5:
        return -1.0
    return min(ACCEPT, CHANCE ** (1 / count)) * np.sqrt(variation / np.square(values).sum())


def _shortlist(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor, Layout]]:
    """For each tensor of B, the few of A that are nearest on the probes, each in its best layout."""
    shapes_a, shapes_b = _by_shape(ours), _by_shape(theirs)
    for size in shapes_a.keys() & shapes_b.keys():
        places = np.arange(size) if size <= PROBES else np.random.RandomState(0).randint(size, size=PROBES)
        near: dict[Tensor, dict[Tensor, tuple[float, Layout]]] = defaultdict(dict)
        probe = functools.cache(functools.partial(_probe, places=places))
        for group_a, group_b in itertools.product(shapes_a[size].values(), shapes_b[size].values()):
            for layout in measure.layouts(group_a[0].data.shape, group_b[0].data.shape):
                errors = _errors([probe(a, layout) for a in group_a], [probe(b, None) for b in group_b])
                for row, column in np.argwhere(errors < 2 * ACCEPT):
                    known, a = near[group_b[column]], group_a[row]
                    if a not in known or errors[row, column] < known[a][0]:
                        known[a] = errors[row, column], layout
        for b, known in near.items():
            ranked = sorted(known.items(), key=lambda entry: entry[1][0])[:SHORTLIST]
            for a, (error, layout) in ranked:
                if error <= 3 * ranked[0][1][0] + EXACT or (a.grid and a.root is ranked[0][0].root):
                    yield a, b, layout


def _by_shape(tensors: Iterable[Tensor]) -> dict[int, dict[tuple[int, ...], list[Tensor]]]:
    groups: dict[int, dict[tuple[int, ...], list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for tensor in tensors:
        if tensor.data.size:
            groups[tensor.data.size][tensor.data.shape].append(tensor)
    return groups


def _probe(tensor: Tensor, layout: Layout, places: np.ndarray) -> np.ndarray:
    return _tame(tensor.at(lambda values: measure.arranged(values, layout).flat[places]))


def _errors(ours: list[np.ndarray], theirs: list[np.ndarray]) -> np.ndarray:
    """The relative error of each of `theirs` (columns) against each of `ours` (rows)."""
    a, b = np.array(ours), np.array(theirs)
    power_a, power_b = np.square(a).sum(1)[:, None], np.square(b).sum(1)
    return np.sqrt((power_a + power_b - 2 * a @ b.T).clip(0) / np.where(power_a, power_a, 1))


def _tame(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < measure.MASK, values, 0)

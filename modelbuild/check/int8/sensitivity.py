"""Which layers INT8 harms most."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from modelbuild.check.int8.layers import Layer, blocks

MOST_TRIALS = 32


def ranked(layers: Sequence[Layer], noise_of: Callable[[list[Layer]], float]) -> list[list[Layer]]:
    """The layers in groups, the one most worth leaving in float first.

    `noise_of` quantizes only the layers that it is given. A group is one of `blocks` or, where those are
    too many to try, a run of them: the noisiest runs are halved. Its worth is its noise over its cost,
    to which its share of the blocks and its share of the weights add alike.
    """
    parts = blocks(layers)
    if len(parts) < 2:
        return parts

    def members(run: range) -> list[Layer]:
        return [layer for index in run for layer in parts[index]]

    count = len(parts) if len(parts) <= MOST_TRIALS else MOST_TRIALS // 2
    edges = (len(parts) * index // count for index in range(count + 1))
    noise = {run: noise_of(members(run)) for run in itertools.starmap(range, itertools.pairwise(edges))}
    for _ in range((MOST_TRIALS - count) // 2):
        if worst := max((run for run in noise if len(run) > 1), key=noise.__getitem__, default=None):
            del noise[worst]
            for half in (worst[: len(worst) // 2], worst[len(worst) // 2 :]):
                noise[half] = noise_of(members(half))
    weights = sum(layer.weights for layer in layers) or 1

    def worth(run: range) -> float:
        return noise[run] / (len(run) / len(parts) + sum(layer.weights for layer in members(run)) / weights)

    return [members(run) for run in sorted(noise, key=worth, reverse=True)]

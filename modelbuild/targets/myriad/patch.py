"""BSDIFF40 patches between two blobs of one network.

Such blobs hold nearly the same weights, at other offsets. Following those offsets takes a fraction of a
second, where bsdiff's own search sorts every suffix of the file, for each of a superblob's 15 patches.
"""

from __future__ import annotations

import bz2
from dataclasses import dataclass

from modelbuild.api.lazy import np

BLOCK = 4096
ANCHOR = 64
"""The bytes by which a block is looked for in the base."""
PATIENCE = 16
"""After this many new blocks, only one in so many is looked for. Few shaves lay some weights out afresh."""


@dataclass
class _Span:
    """`matched` bytes that resemble the base's from `start`, then `new` ones."""

    start: int
    matched: int = 0
    new: int = 0


def write(base: bytes, variant: bytes) -> bytes:
    """The patch from which bspatch, given `base`, makes `variant`."""
    old, new = np.frombuffer(base, np.uint8), np.frombuffer(variant, np.uint8)
    spans = _align(base, variant)
    control, differences, additions = [], [], []
    at = 0
    for span, following in zip(spans, [*spans[1:], spans[-1]], strict=True):
        end = span.start + span.matched
        control += [span.matched, span.new, following.start - end]
        differences.append((new[at : at + span.matched] - old[span.start : end]).tobytes())
        at += span.matched + span.new
        additions.append(variant[at - span.new : at])
    blocks = [bz2.compress(b"".join(parts)) for parts in (map(_number, control), differences, additions)]
    sizes = len(blocks[0]), len(blocks[1]), len(variant)
    return b"".join([b"BSDIFF40", *map(_number, sizes), *blocks])


def _align(base: bytes, variant: bytes) -> list[_Span]:
    spans = [_Span(0)]
    for at in range(0, len(variant), BLOCK):
        block, last = variant[at : at + BLOCK], spans[-1]
        start = last.start + last.matched + last.new
        if not _resembles(block, base, start):
            misses = last.new // BLOCK
            start = base.find(block[:ANCHOR]) if misses < PATIENCE or misses % PATIENCE == 0 else -1
            if start < 0 or not _resembles(block, base, start):
                last.new += len(block)
                continue
        if start == last.start + last.matched and not last.new:
            last.matched += len(block)
        else:
            spans.append(_Span(start, len(block)))
    return spans


def _resembles(block: bytes, base: bytes, start: int) -> bool:
    other = base[start : start + len(block)]
    if other == block or len(other) < len(block):
        return other == block
    return bool(np.mean(np.frombuffer(block, np.uint8) == np.frombuffer(other, np.uint8)) > 0.9)


def _number(value: int) -> bytes:
    """Sign and magnitude, not two's complement."""
    return (abs(value) | (value < 0) << 63).to_bytes(8, "little")

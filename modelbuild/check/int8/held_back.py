"""Which samples calibrate INT8 and which grade it. One that did both would flatter the result."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from modelbuild.check.verify import samples
from modelbuild.check.verify.samples import Sample

ONE_IN = 4
"""How many of the calibration samples may be held back."""


def calibrating(offered: Path, reference: Path) -> Iterator[Sample]:
    """The `offered` samples. If `reference` has no others, some are left out, though never all."""
    known, own = _digests(reference), _digests(offered)
    held = set()
    if set(known) <= set(own) and len(own) > 1:
        count = min(max(1, len(own) // ONE_IN), len(known))
        held = {known[(2 * index + 1) * len(known) // (2 * count)] for index in range(count)}
    return (sample for sample in samples.stream(offered) if samples.digest(sample.inputs) not in held)


class Grading:
    """The samples of `reference` that are not in `calibration` or, if there are none, all."""

    def __init__(self, reference: Path, calibration: Path | None) -> None:
        self._reference = reference
        self._unseen = set(_digests(reference)).difference(_digests(calibration) if calibration else ())
        self.is_fair = bool(self._unseen)

    def __iter__(self) -> Iterator[Sample]:
        stream = samples.stream(self._reference)
        return (each for each in stream if not self._unseen or samples.digest(each.inputs) in self._unseen)


def _digests(folder: Path) -> list[bytes]:
    return list(dict.fromkeys(samples.digest(sample.inputs) for sample in samples.stream(folder)))

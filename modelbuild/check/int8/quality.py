"""What INT8 costs, as signal-to-noise ratios, and whether that is too much."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.check.verify.samples import Runner, Sample

MinSnr = Annotated[float | None, Field(ge=0)]
"""The type of a target's `min_snr`, in dB. None stands for `FLOOR`."""
FLOOR = 15.0
EXACT = 150.0
"""Stands for no noise at all, since JSON has no infinity. Its negative stands for nothing but noise."""
LOST = 6.0
"""Below this, the noise is more than half of the signal's amplitude."""
EVIDENCE = 32
"""How many values a channel needs for its ratio to be more than chance."""
FAINT = 0.25
"""In an output of probabilities, a channel whose norm over all samples is less has found nothing."""
MOST_CHANGED = 0.25
"""The share of labels that may differ."""


@dataclass(frozen=True, order=True)
class Channel:
    """One index on one axis of an output. It is `sure` if its values are many, and mostly not zero."""

    snr: float
    name: str
    sure: bool


@dataclass
class Quality:
    """Outputs of floats or bytes are signals. Other integers and booleans are labels, which match or not."""

    samples: int = 0
    signals: dict[str, float] = field(default_factory=dict)
    channels: list[Channel] = field(default_factory=list)
    """Worst first."""
    changed: dict[str, float] = field(default_factory=dict)

    def failure(self, floor: float) -> str | None:
        """Why the model is of no use, if it is not."""
        for name, snr in self.signals.items():
            if snr < floor:
                return f'the output "{name}" has a signal-to-noise ratio of {snr} dB, below {floor:g} dB'
        for channel in self.channels:
            if channel.sure and channel.snr < min(floor, LOST):
                return f"the channel {channel.name} is lost in noise ({channel.snr} dB)"
        for name, share in self.changed.items():
            if floor and share > MOST_CHANGED:
                return f'{share:.0%} of the output "{name}" changes'
        return None

    def noise(self, floor: float) -> float:
        """One figure to rank by: the noise of each thing that can fail, as a share of what it is allowed."""
        margins = [snr - floor for snr in self.signals.values()]
        margins += [channel.snr - min(floor, LOST) for channel in self.channels if channel.sure][:1]
        return sum(10 ** (-margin / 10) for margin in margins) + sum(self.changed.values()) / MOST_CHANGED

    def weak(self, floor: float) -> list[Channel]:
        """The channels worth a warning. A floor above the default is for outputs, not for each channel."""
        return [
            channel for channel in self.channels if channel.snr < min(floor, FLOOR if channel.sure else LOST)
        ]

    def figures(self, floor: float) -> dict[str, Any]:
        """For the manifest. `snr_db` is that of the worst output."""
        figures: dict[str, Any] = {"samples": self.samples, "min_snr_db": floor}
        if self.signals:
            figures |= {
                "snr_db": min(self.signals.values()),
                "worst_channel_snr_db": self.channels[0].snr,
                "worst_channel": self.channels[0].name,
                "output_snr_db": self.signals,
            }
        return figures | ({"changed_labels": self.changed} if self.changed else {})


def measure(run: Runner, samples: Iterable[Sample]) -> Quality:
    """Run the samples. Channels are taken on the second axis and on the last, since layouts are not known."""
    quality = Quality()
    totals: dict[str, Any] = defaultdict(int)
    by_channel: dict[tuple[str, int, int, int], Any] = defaultdict(int)
    labels: dict[str, Any] = defaultdict(int)
    not_scores = set()
    for sample in samples:
        quality.samples += 1
        results = run(sample.inputs)
        for name, expected in sample.outputs.items():
            actual, expected = np.atleast_1d(results[name], expected)
            if actual.shape != expected.shape:
                raise BuildError(
                    f'in INT8 the output "{name}" has the shape {list(actual.shape)}, not '
                    f"{list(expected.shape)}, so it cannot be compared. If its size depends on the data, "
                    "end the graph earlier with the surgery step `extract`."
                )
            if not expected.size:
                continue
            if expected.dtype.kind != "f" and expected.dtype.name not in ("uint8", "int8"):
                labels[name] += np.array([np.sum(actual != expected), expected.size])
                continue
            if expected.dtype.kind != "f" or expected.min() < 0 or expected.max() > 1:
                not_scores.add(name)
            terms = _terms(actual, expected)
            totals[name] += terms.reshape(4, -1).sum(1)
            for axis in {min(1, expected.ndim - 1), expected.ndim - 1}:
                size = expected.shape[axis]
                sums = np.moveaxis(terms, axis + 1, 1).reshape(4, size, -1).sum(2)
                by_channel[name, axis, expected.ndim, size] += sums
    quality.signals = {name: _decibels(*sums[:2]) for name, sums in totals.items() if sums[3]}
    quality.changed = {name: round(float(count / size), 4) for name, (count, size) in labels.items()}

    def has_signal(name: str, signal: float, noise: float) -> bool:
        """A channel of zeros has none to lose. Nor has a detector's cell that stays empty on both sides."""
        is_faint = name not in not_scores and max(signal, noise) < FAINT**2 < totals[name][0]
        return bool(signal) and not is_faint

    quality.channels = sorted(
        Channel(
            _decibels(signal, noise) if has_signal(name, signal, noise) else EXACT,
            f"{name}[{','.join(str(index) if each == axis else ':' for each in range(rank))}]",
            bool(nonzero >= max(EVIDENCE, count / 2)),
        )
        for (name, axis, rank, _), sums in by_channel.items()
        for index, (signal, noise, nonzero, count) in enumerate(sums.T)
    )
    if not quality.signals and not quality.changed:
        raise BuildError(
            "INT8 cannot be verified: no sample gives a number to compare. Give `verify.samples`."
        )
    return quality


def _terms(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each value: signal power, noise power, whether it is not zero, and whether it is finite."""
    finite = np.isfinite(expected)
    signal = np.where(finite, expected, 0).astype(np.float64)
    return np.stack([signal**2, (np.where(finite, actual, 0) - signal) ** 2, signal != 0, finite])


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return EXACT
    ratio = signal / noise
    return round(min(max(10 * math.log10(ratio), -EXACT), EXACT), 1) if ratio > 0 else -EXACT

"""What INT8 costs, as signal-to-noise ratios, and whether that is too much."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

MinSnr = Annotated[float | None, Field(ge=0)]
"""The type of a target's `min_snr`, in dB. None stands for `FLOOR`."""
FLOOR = 15.0

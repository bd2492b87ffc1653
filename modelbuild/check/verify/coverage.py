"""Which outputs the samples say nothing of."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from modelbuild.api.lazy import np
from modelbuild.check.verify.samples import Tensors


class Coverage:
    """An output that is empty, NaN or constant on every sample would hide most faults before it."""

    def __init__(self, outputs: Iterable[Tensors] = ()) -> None:
        self._values: dict[str, list[bytes | str]] = defaultdict(list)
        self._is_flat: dict[str, bool] = {}
        for each in outputs:
            self.add(each)

    def add(self, outputs: Tensors) -> None:
        for name, value in outputs.items():
            value = np.asarray(value)
            numbers = value[~np.isnan(value)] if value.dtype.kind == "f" else value.ravel()
            if not numbers.size:
                self._values[name].append("NaN" if value.size else "empty")
            else:
                is_flat = bool((numbers == numbers[0]).all())
                # Adding 0 makes one value of 0.0 and -0.0.
                distinct = numbers[: 1 if is_flat else None] + 0
                self._values[name].append(hashlib.sha256(distinct.tobytes()).digest())
                self._is_flat[name] = is_flat and numbers.size > 1

    def blind(self) -> dict[str, str]:
        """Each such output, and "empty", "NaN" or "constant"."""
        found = {}
        for name, values in self._values.items():
            digests = [value for value in values if isinstance(value, bytes)]
            if not digests:
                found[name] = str(values[0])
            elif len(set(digests)) == 1 and (len(digests) > 1 or self._is_flat[name]):
                found[name] = "constant"
        return found

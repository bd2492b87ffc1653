"""Runs a blob's stages in turn.

Each stage is computed in float32 and rounded to FP16 once. The firmware is closed, so the width of its
accumulators and the order of its sums are unknown, and the results are not exact to the bit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from modelbuild.api.errors import BuildError, listed
from modelbuild.targets.myriad.emulator import kernels, stages  # noqa: F401  (`stages` registers them)
from modelbuild.targets.myriad.emulator.call import DEFINITIONS, Call
from modelbuild.targets.myriad.emulator.errors import Damaged, Unsupported
from modelbuild.targets.myriad.emulator.memory import Decoded, Memory
from modelbuild.targets.myriad.emulator.reader import DEVICE_MEMORY, SHAPE_SUFFIX, Blob, BlobPort, Stage

Observer = Callable[[Stage, Memory], None]
"""Is called before or after each stage. It must copy what it keeps."""


class Emulator:
    """A blob, ready to run. Making one checks every stage's type, parameters and buffers.

    Several threads may run it at once.
    """

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        if blob.device_memory > DEVICE_MEMORY:
            raise Unsupported(
                f"the blob needs {blob.device_memory >> 20:,} MiB of memory, "
                f"and a Myriad X has {DEVICE_MEMORY >> 20} MiB."
            )
        if blob.batch != 1:
            raise Unsupported(f"the blob repeats itself for a batch of {blob.batch}, which is not emulated.")
        flat = [part for stage in blob.stages for part in (stage, stage.injected) if part]
        if unknown := sorted({stage.type for stage in flat} - DEFINITIONS.keys()):
            raise Unsupported(f"the emulator does not know the stage {listed(unknown)}.")
        self._program: list[tuple[Stage, tuple[Any, ...]]] = []
        for stage in flat:
            with _naming(stage):
                self._program.append((stage, DEFINITIONS[stage.type].arguments(stage)))
        self._decoded: Decoded = {}

    def run(
        self,
        inputs: Mapping[str, np.ndarray],
        *,
        rounding: bool = True,
        before: Observer | None = None,
        after: Observer | None = None,
    ) -> dict[str, np.ndarray]:
        """The outputs by name. Inputs and outputs have the shapes of the blob's ports.

        Without `rounding`, tensors stay float32 from the inputs to the outputs. What then still differs
        from the source model is due to the blob's stages and constants.
        """
        memory = Memory(self.blob, self._decoded)
        with np.errstate(all="ignore"):
            for port in self.blob.all_inputs:
                _feed(memory, port, inputs, rounding)
            for stage, arguments in self._program:
                with _naming(stage):
                    if before:
                        before(stage, memory)
                    DEFINITIONS[stage.type].function(Call(stage, memory, rounding), *arguments)
                    if after:
                        after(stage, memory)
            return {port.name: self._result(memory, port, rounding) for port in self.blob.outputs}

    def _result(self, memory: Memory, port: BlobPort, rounding: bool) -> np.ndarray:
        values = memory.view(port.buffer)
        for other in self.blob.all_outputs:
            if other.name == port.name + SHAPE_SUFFIX:
                sizes = memory.view(other.buffer).ravel().tolist()
                is_valid = other.buffer.dtype == "int32" and len(sizes) == values.ndim
                stored = [sizes[axis] for axis in np.argsort(port.buffer.planar_axes)] if is_valid else []
                if not is_valid or not all(
                    0 <= n <= most for n, most in zip(stored, values.shape, strict=True)
                ):
                    raise Damaged(
                        f'the blob gives its output "{port.name}" the impossible shape {sizes[:8]}.'
                    )
                values = values[tuple(map(slice, stored))]
        return values.astype(port.buffer.dtype if rounding else values.dtype)


def _feed(memory: Memory, port: BlobPort, inputs: Mapping[str, np.ndarray], rounding: bool) -> None:
    if port.name not in inputs:
        raise BuildError(f'the blob\'s input "{port.name}" was not given.')
    values, shape = np.asarray(inputs[port.name]), port.buffer.shape
    # The compiler gives a scalar dimensions of 1.
    if values.shape != shape and not values.size == np.prod(shape) == 1:
        raise BuildError(f'the blob\'s input "{port.name}" is {list(shape)}, not {list(values.shape)}.')
    if rounding and port.buffer.dtype == "float16":
        values = kernels.rounded(values)
    np.copyto(memory.view(port.buffer), values.reshape(shape), casting="unsafe")


@contextmanager
def _naming(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Unsupported as form:
        raise Unsupported(f"the emulator does not know what the device does at {stage}: {form}.") from None
    # NumPy raises the others when the shapes of a stage's buffers do not go together.
    except (Damaged, ValueError, IndexError, OverflowError) as error:
        raise Damaged(f"the blob cannot run: at {stage}, {error}.") from error

"""Running a blob on an OAK, through DepthAI 3. Nothing else in modelbuild looks for a device.

This follows DepthAI's source, and has been tested only against a stand-in.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.check.verify import measure
from modelbuild.targets.myriad import fp16
from modelbuild.targets.myriad.emulator.reader import BlobPort
from modelbuild.targets.myriad.model import BlobModel

TYPES = {"float16": "FP16", "float32": "FP32", "int8": "I8", "int32": "INT", "uint8": "U8F"}
PATIENCE = timedelta(seconds=60)
IN_FLIGHT = 3
"""One for each of the device's two threads, and one on its way. DepthAI's queues hold that many."""
TIMED_FRAMES, TIMED_SECONDS = 100, 5
"""The timing ends with the first of these."""


class Camera(BlobModel):
    """The blob on a device. Each run is repeated in the emulator, and the largest differences are kept."""

    runtime = "an OAK"

    def __init__(self, model: BlobModel, dai: Any, pipeline: Any, name: str) -> None:
        super().__init__(model.path)
        self.blob, self._model, self._dai, self._name = model.blob, model, dai, name
        self._differences: dict[str, float] = {}
        network = pipeline.create(dai.node.NeuralNetwork)
        network.setBlob(dai.OpenVINO.Blob(list(self.blob.data)))
        network.input.setBlocking(True)
        self._to, self._from = network.input.createInputQueue(), network.out.createOutputQueue()

    def run(self, inputs: Tensors) -> Tensors:
        emulated = self._model.run(inputs)
        self._message = self._dai.NNData()
        for port in self.blob.inputs:
            self._add(port, np.reshape(inputs[port.name], port.buffer.shape))
        with _explained():
            self._to.send(self._message)
            reply = self._receive()
            outputs = {port.name: _output(reply, port, emulated[port.name]) for port in self.blob.outputs}
        for name, values in outputs.items():
            self._differences[name] = max(
                self._differences.get(name, 0), measure.error(values, emulated[name])
            )
        return outputs

    def findings(self) -> dict[str, Any]:
        """Of the runs so far. The last input is sent again and again, to time the device with its link."""
        worst = max(self._differences.values())
        with _explained():
            rate = self._frames_a_second()
        return {
            "name": self._name,
            "agrees": worst <= fp16.NOTABLE,
            "difference": fp16.figure(worst),
            "outputs": {name: fp16.figure(value) for name, value in self._differences.items()},
            "fps": round(rate, 1),
        }

    def _frames_a_second(self) -> float:
        start, sent = time.perf_counter(), 0
        while sent < TIMED_FRAMES and time.perf_counter() - start < TIMED_SECONDS:
            if sent >= IN_FLIGHT:
                self._receive()
            self._to.send(self._message)
            sent += 1
        for _ in range(min(sent, IN_FLIGHT)):
            self._receive()
        return sent / (time.perf_counter() - start)

    def _add(self, port: BlobPort, values: np.ndarray) -> None:
        info, dtype = self._dai.TensorInfo, port.buffer.dtype
        if port.is_interleaved and dtype in ("uint8", "float16"):
            # Given an order, DepthAI stores int32 as bytes, and float32 as FP16.
            wide = np.ascontiguousarray(values, np.int32 if dtype == "uint8" else np.float32)
            self._message.addTensor(port.name, wide, info.StorageOrder.NHWC)
        else:
            # It takes no more than four dimensions.
            values = np.ascontiguousarray(values.ravel() if values.ndim > 4 else values, dtype)
            self._message.addTensor(port.name, values, getattr(info.DataType, TYPES[dtype]))

    def _receive(self) -> Any:
        if (reply := self._from.get(PATIENCE)) is None:
            raise BuildError(
                f"the OAK gave no result in {PATIENCE.seconds} s. DEPTHAI_LEVEL=info shows its log. "
                "Try fewer `shaves`, or `hardware_acceleration: false`."
            )
        return reply


def _output(reply: Any, port: BlobPort, emulated: np.ndarray) -> np.ndarray:
    """DepthAI does not pass on a size that varies, so such an output is cut to the emulator's."""
    values, shape = np.asarray(reply.getTensor(port.name)), port.buffer.shape
    if values.size != np.prod(shape):
        raise BuildError(f'the OAK gave {values.size:,} values for "{port.name}", which is {list(shape)}.')
    return values.reshape(shape)[tuple(map(slice, emulated.shape))].astype(emulated.dtype)


@contextlib.contextmanager
def oak(model: Model) -> Iterator[Camera]:
    """The first OAK that DepthAI finds, with `model` loaded."""
    if not isinstance(model, BlobModel):
        raise BuildError(f"an OAK runs a blob, a superblob or an NN Archive, and not {model.path.name}.")
    model.describe()  # A damaged file is refused before the search.
    os.environ.setdefault("DEPTHAI_TELEMETRY", "0")
    os.environ.setdefault("DEPTHAI_DISABLE_CRASHDUMP_COLLECTION", "1")
    try:
        dai = importlib.import_module("depthai")
    except ImportError:
        dai = None
    if dai is None or dai.__version__.startswith("2."):
        raise BuildError('`--device oak` needs DepthAI 3: pip install "depthai>=3".')
    with contextlib.ExitStack() as stack:
        with _explained():
            device = stack.enter_context(dai.Device())
            pipeline = stack.enter_context(dai.Pipeline(device))
            camera = Camera(model, dai, pipeline, device.getDeviceName())
            pipeline.start()
        yield camera


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except BuildError:
        raise
    except Exception as error:  # DepthAI's own classes share no other base
        raise BuildError(
            f"DepthAI says: {str(error).rstrip('.')}. Check that an OAK with a Myriad X is plugged in, and "
            "that no other program uses it. Without `--device`, the blob runs in the emulator."
        ) from None

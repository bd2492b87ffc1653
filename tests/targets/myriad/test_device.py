"""`modelbuild run --device oak`, against a stand-in. Only DepthAI's messages and its blob reader are real."""

import contextlib
import json
import os
import sys
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from modelbuild.api.errors import BuildError
from modelbuild.cli import run

GRAPH = """g (uint8[1,4,6,3] image, float[1,3,1,1] gain) => (float[1,3,4,6] y) {
    c = Cast<to=1>(image)  t = Transpose<perm=[0,3,1,2]>(c)  y = Mul(t, gain) }"""
INPUTS = {
    "image": np.arange(72, dtype="uint8").reshape(1, 4, 6, 3),
    "gain": np.float16([[[[1]], [[2]], [[3]]]]),
}
EXPECTED = INPUTS["image"].transpose(0, 3, 1, 2) * INPUTS["gain"]


class StandIn:
    """The module `depthai`, with a camera that computes GRAPH in NumPy and adds `offset`."""

    __version__ = "3.0.0"
    node = SimpleNamespace(NeuralNetwork=None)

    def __init__(self):
        from depthai import NNData, OpenVINO, TensorInfo

        self.NNData, self.OpenVINO, self.TensorInfo = NNData, OpenVINO, TensorInfo
        self.offset, self.is_plugged_in, self.hangs = 0, True, False
        self.events, self.replies = [], deque()

    @contextlib.contextmanager
    def Device(self):
        self.events.append(f"search with telemetry {os.environ['DEPTHAI_TELEMETRY']}")
        if not self.is_plugged_in:
            raise RuntimeError("No available devices")
        try:
            yield SimpleNamespace(getDeviceName=lambda: "OAK-D")
        finally:
            self.events.append("close")

    def Pipeline(self, device):
        network = SimpleNamespace(
            setBlob=lambda blob: self.events.append(sorted(blob.networkInputs)),
            input=SimpleNamespace(setBlocking=bool, createInputQueue=lambda: self),
            out=SimpleNamespace(createOutputQueue=lambda: self),
        )
        pipeline = SimpleNamespace(create=lambda kind: network, start=lambda: self.events.append("start"))
        return contextlib.nullcontext(pipeline)

    def send(self, message):
        types, image = self.TensorInfo.DataType, message.getTensorInfo("image")
        assert (image.dataType, image.order) == (types.U8F, self.TensorInfo.StorageOrder.NHWC)
        assert message.getTensorInfo("gain").dataType == types.FP16
        y = message.getTensor("image").transpose(0, 3, 1, 2) * message.getTensor("gain") + self.offset
        self.replies.append(self.NNData())
        self.replies[-1].addTensor("y", np.ascontiguousarray(y, "float32"), types.FP16)

    def get(self, timeout):
        return None if self.hangs else self.replies.popleft()


@pytest.fixture(scope="module")
def blob(myriad):
    feeds = {"image": {"layout": "NHWC", "dtype": "uint8"}}
    return myriad(GRAPH, feeds=feeds).file("myriad", "model.blob")


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setitem(sys.modules, "depthai", stand_in := StandIn())
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "DEPTHAI_TELEMETRY"})
    return stand_in


@pytest.fixture
def command(blob, camera, tmp_path):
    np.savez(tmp_path / "in.npz", **INPUTS)
    return lambda *flags, model=blob: CliRunner().invoke(
        run.command, [str(model), str(tmp_path / "in.npz"), *map(str, flags)]
    )


def test_it_gives_the_devices_outputs_their_difference_and_a_rate(command, camera, tmp_path):
    camera.offset = 1
    device = json.loads(command("--device", "oak", "--json", "-o", tmp_path / "y.npz").stdout)["device"]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], EXPECTED + 1)
    assert device["agrees"] and 0.004 < device["outputs"]["y"] < 0.02 and device["fps"] > 0
    assert camera.events == ["search with telemetry 0", ["gain", "image"], "start", "close"]
    assert not camera.replies


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"offset": 50}, "does not agree with the emulator"),
        ({"hangs": True}, "gave no result in 60 s"),
        ({"is_plugged_in": False}, "No available devices. Check that an OAK"),
        ({"__version__": "2.30.0"}, "needs DepthAI 3"),
    ],
)
def test_a_fault_is_an_error(command, camera, fault, message):
    vars(camera).update(fault)
    error = command("--device", "oak").exception
    assert isinstance(error, BuildError) and message in str(error)


def test_nothing_else_searches(command, camera, blob):
    assert command().exit_code == 0
    error = command("--device", "oak", model=blob.parents[1] / "legalize/model.onnx").exception
    assert "an OAK runs a blob" in str(error)
    assert camera.events == []

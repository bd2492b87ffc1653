"""Blobs that other people compiled and published for their cameras, against the models behind them."""

import hashlib
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.emulator.machine import Emulator

MEDIAPIPE = "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3"
FACE = (95, 15, 185, 105)


def photograph(shared, width, height, box=None):
    """As a batch of one, in RGB and NHWC."""
    image = Image.open(shared / "cases/ultraface/astronaut_320x240.png").convert("RGB")
    return np.asarray(image.resize((width, height), box=box))[None]


def planar(images):
    return images.transpose(0, 3, 1, 2)


def emulate(shared, name, image):
    blob = reader.read((shared / "cases/blobs" / name).read_bytes())
    others = {port.name: np.zeros(port.buffer.shape) for port in blob.inputs[1:]}
    return Emulator(blob).run({blob.inputs[0].name: image, **others})


def agree(found, wanted):
    assert np.linalg.norm(found.ravel() - wanted.ravel()) < 0.01 * np.linalg.norm(wanted)


@pytest.fixture(scope="module")
def mediapipe(shared, tmp_path_factory):
    """Runs one of the TFLite models in MediaPipe's wheel. Returns its outputs, the largest first."""
    from ai_edge_litert.interpreter import Interpreter

    folder = tmp_path_factory.mktemp("mediapipe")
    wheel = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    subprocess.run([*pip, *wheel, "mediapipe==0.10.21"], check=True)
    (path,) = folder.iterdir()
    assert hashlib.sha256(path.read_bytes()).hexdigest() == MEDIAPIPE

    def run(name, image):
        with zipfile.ZipFile(path) as archive:
            model = Interpreter(model_content=archive.read(f"mediapipe/modules/{name}.tflite"))
        model.allocate_tensors()
        model.set_tensor(model.get_input_details()[0]["index"], image.astype(np.float32))
        model.invoke()
        return sorted((model.get_tensor(port["index"]) for port in model.get_output_details()), key=np.size)[
            ::-1
        ]

    return run


def test_yunet(shared):
    image = planar(photograph(shared, 160, 120)[..., ::-1])
    found = emulate(shared, "face_detection_yunet_120x160_sh4.blob", image)
    source = onnxruntime.InferenceSession(shared / "cases/blobs/face_detection_yunet.onnx")
    names = ["loc", "conf", "iou"]
    for name, wanted in zip(names, source.run(names, {"input": image.astype(np.float32)}), strict=True):
        agree(found[name], wanted)


@pytest.mark.slow
def test_face_mesh(shared, mediapipe):
    image = photograph(shared, 192, 192, FACE)
    found = emulate(shared, "face_landmark_openvino_2021.4_6shave.blob", planar(image))
    points, score = mediapipe("face_landmark/face_landmark", image / 255)
    agree(found["conv2d_21"], points)
    agree(found["conv2d_31"], score)


@pytest.mark.slow
def test_face_mesh_with_postprocessing(shared, mediapipe):
    image = photograph(shared, 192, 192, FACE)
    found = emulate(shared, "face_landmark_pp_sh4.blob", planar(image[..., ::-1]))
    points, score = mediapipe("face_landmark/face_landmark", image / 127.5 - 1)
    agree(found["pp_rrn_xy"], points.reshape(-1, 3)[:, :2] / 192)
    agree(found["lm_score"], score)


@pytest.mark.slow
def test_selfie_segmentation(shared, mediapipe):
    image = photograph(shared, 256, 256) / 255
    (found,) = emulate(shared, "selfie-model.blob", planar(image)).values()
    agree(found, *mediapipe("selfie_segmentation/selfie_segmentation", image))


@pytest.mark.slow
def test_selfie_segmentation_of_interleaved_bytes(shared, mediapipe):
    image = photograph(shared, 256, 144)
    name = "selfie_segmentation_landscape_openvino_2021.4_6shave_RGB_interleaved.blob"
    (found,) = emulate(shared, name, image).values()
    agree(found, *mediapipe("selfie_segmentation/selfie_segmentation_landscape", image / 255))

"""Pictures of red, green and blue rectangles on black, and a network that really finds them."""

import json

import numpy as np
import onnx
from PIL import Image

from modelbuild.api.port import Port
from modelbuild.check.tasks import decode, step
from modelbuild.check.tasks.predictor import Predictor

NAMES = ["red", "green", "blue"]
SIDE = 64
RECIPE = """
source: {onnx: net.onnx}
preprocess:
  image: {feed: {color: BGR, dtype: uint8}, model: {color: RGB}, divide: 255}
task: {kind: detection, classes: [red, green, blue], resize: letterbox}
targets:
  onnx: {}
"""
DETECTOR = """
<ir_version: 8, opset_import: ["": 11]>
net (float[1,3,64,64] image) => (float[1,3,4] boxes, float[1,3,3] scores)
<float half = {0.5}, float steep = {40}, int64[3] table = {1, 3, 4}, int64[3] column = {1, 3, 1},
 float[4] sign = {-1, -1, 1, 1}, float[4] start = {1, 1, 0, 0}, float[3,3] eye = {1, 0, 0, 0, 1, 0, 0, 0, 1},
 float[12,1,1,1] ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}> {
    centred = Sub(image, half)
    sharp = Mul(centred, steep)
    lit = Sigmoid(sharp)
    copies = Conv<group = 3>(lit, ones)
    reach = Mul(copies, ramps)
    farthest = GlobalMaxPool(reach)
    sides = Reshape(farthest, table)
    signed = Mul(sides, sign)
    boxes = Add(signed, start)
    brightest = GlobalMaxPool(lit)
    rows = Reshape(brightest, column)
    scores = Mul(rows, eye)
}"""


def detector():
    """It takes RGB in 0..1, and gives a box around the bright pixels of each channel."""
    model = onnx.parser.parse_model(DETECTOR)
    y, x = np.indices((SIDE, SIDE), np.float32)
    ramps = np.stack([SIDE - x, SIDE - y, x + 1, y + 1] * 3)[None] / SIDE
    model.graph.initializer.append(onnx.numpy_helper.from_array(ramps, "ramps"))
    return model.SerializeToString()


def predictor(run, shape=(1, 3, SIDE, SIDE), feed=None, function=None, **given):
    """`given` is the section `task`, and `function` the decoder that it names."""
    task = step.merged({}, {"kind": "detection", "classes": NAMES, **given}, {})
    task["input"] = {"size": [None, None], "resize": "stretch"}
    port = Port("image", "float32", list(shape))
    return Predictor(run, task, decode.decoder(task, lambda name: function), port, feed or {})


def picture(boxes, size=(128, 96)):
    """`boxes` has the corners of each class's rectangle."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for index, (left, top, right, bottom) in boxes.items():
        pixels[top:bottom, left:right, index] = 255
    return Image.fromarray(pixels)


def scenes(count):
    """For `picture`. The last is empty. Corners are even, so that halving a picture loses nothing."""
    random = np.random.default_rng(0)
    for number in range(count - 1):
        corners = random.integers(0, 20, (3, 2)) * 2
        boxes = np.hstack([corners, corners + random.integers(12, 28, (3, 2)) * 2]).tolist()
        yield {index: boxes[index] for index in {number % 3, int(random.integers(3))}}
    yield {}


def yolo_dataset(folder, count=8):
    for part in ("images", "labels"):
        (folder / part / "val").mkdir(parents=True)
    for number, boxes in enumerate(scenes(count)):
        picture(boxes).save(folder / f"images/val/{number}.png")
        lines = [
            f"{index} {(x0 + x1) / 256} {(y0 + y1) / 192} {(x1 - x0) / 128} {(y1 - y0) / 96}\n"
            for index, (x0, y0, x1, y1) in boxes.items()
        ]
        (folder / f"labels/val/{number}.txt").write_text("".join(lines))
    (folder / "data.yaml").write_text("val: images/val\nnames:\n  0: red\n  1: green\n  2: blue\n")
    return folder / "data.yaml"


def coco_dataset(folder, count=8):
    (folder / "images").mkdir(parents=True)
    data = {"images": [], "annotations": [], "categories": []}
    data["categories"] = [{"id": 10 - index, "name": name} for index, name in enumerate(NAMES)]
    for number, boxes in enumerate(scenes(count)):
        picture(boxes).save(folder / f"images/{number}.png")
        data["images"].append({"id": number, "file_name": f"{number}.png", "width": 128, "height": 96})
        data["annotations"] += [
            {"image_id": number, "category_id": 10 - index, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for index, (x0, y0, x1, y1) in boxes.items()
        ]
    (folder / "labels.json").write_text(json.dumps(data))
    return folder / "labels.json"

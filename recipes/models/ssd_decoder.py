"""The graph that turns SSD300's raw outputs into boxes and probabilities.

The figures are those of NVIDIA's SSD300: `dboxes300_coco` and `DefaultBoxes` in
PyTorch/Detection/SSD/ssd/utils.py of NVIDIA/DeepLearningExamples.
"""

import math

import numpy as np
import onnx

IMAGE = 300
GRIDS = (38, 19, 10, 5, 3, 1)
STEPS = (8, 16, 32, 64, 100, 300)
"""Pixels from one cell of each grid to the next."""
SIZES = (21, 45, 99, 153, 207, 261, 315)
RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))
CENTRE_SCALE, SIZE_SCALE = 0.1, 0.2

GRAPH = """
<ir_version: 6, opset_import: ["": 11]>
decoder (float[1,4,{count}] offsets, float[1,{classes},{count}] logits)
    => (float[1,{count},4] boxes, float[1,{count},{classes}] scores)
{{
    [split] shift, growth = Split <axis = 1> (offsets)
    [move] move = Mul(shift, reach)
    [centre] centre = Add(move, default_centre)
    [exponent] exponent = Mul(growth, size_scale)
    [factor] factor = Exp(exponent)
    [half] half = Mul(factor, default_half)
    [low] low = Sub(centre, half)
    [high] high = Add(centre, half)
    [corners] corners = Concat <axis = 1> (low, high)
    [boxes] boxes = Transpose <perm = [0, 2, 1]> (corners)
    [by_box] by_box = Transpose <perm = [0, 2, 1]> (logits)
    [scores] scores = Softmax <axis = 2> (by_box)
}}
"""


def default_boxes() -> np.ndarray:
    """[4, 8732]: centre x and y, width and height, as shares of the image. By grid, shape, row and column."""
    boxes = []
    for grid, step, size, larger, ratios in zip(GRIDS, STEPS, SIZES, SIZES[1:], RATIOS, strict=False):
        shapes = [(size, size), (math.sqrt(size * larger),) * 2]
        for ratio in ratios:
            long, short = size * math.sqrt(ratio), size / math.sqrt(ratio)
            shapes += [(long, short), (short, long)]
        centres = (np.arange(grid) + 0.5) * step
        boxes += [(x, y, width, height) for width, height in shapes for y in centres for x in centres]
    return np.clip(np.array(boxes).T / IMAGE, 0, 1)


def decoder(classes: int = 81) -> onnx.ModelProto:
    """`boxes` are left, top, right and bottom, as shares of the image. Class 0 is the background."""
    centre, size = np.split(default_boxes()[None], 2, axis=1)
    model = onnx.parser.parse_model(GRAPH.format(count=centre.shape[-1], classes=classes))
    constants = {
        "reach": CENTRE_SCALE * size,
        "default_centre": centre,
        "size_scale": np.array(SIZE_SCALE),
        "default_half": size / 2,
    }
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()
    )
    return model

"""Reports the persons in photographs, on a Raspberry Pi with a Neural Compute Stick 2.

    python3 detect_persons.py ssd_boxes_myriad.xml street.jpg [--device CPU]

It needs OpenVINO 2021.4, NumPy and Pillow, and the .xml and .bin that `doit build ssd_boxes_myriad` makes.
That network finds nobody until it is given trained weights. With `--device CPU`, today's OpenVINO will do.
"""

import argparse

import numpy as np

SIZE = 300
PERSON = 1
"""COCO's class, after the background."""


def suppress(boxes, scores, overlap):
    """The indices of the boxes, best first, that no better one overlaps by that share of their union."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    waiting, kept = np.argsort(-scores), []
    while waiting.size:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(boxes[best, 2:], boxes[waiting, 2:]) - np.maximum(
            boxes[best, :2], boxes[waiting, :2]
        )
        shared = sides.clip(0).prod(1)
        waiting = waiting[shared < overlap * (areas[best] + areas[waiting] - shared)]
    return kept


def persons(boxes, scores, threshold, overlap=0.45):
    """Each person's score and box, from the network's outputs for one image."""
    likely = scores[:, PERSON] >= threshold
    boxes, scores = boxes[likely].astype(np.float32).clip(0, 1), scores[likely, PERSON]
    return [(scores[index], boxes[index]) for index in suppress(boxes, scores, overlap)]


def read(path):
    """The photograph as planar BGR bytes, and its own size. The network does the rest."""
    from PIL import Image

    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.BILINEAR))
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None, ::-1]), image.size


def load(model, device):
    """A function from pixels to the outputs by name."""
    try:
        from openvino.inference_engine import IECore
    except ImportError:  # a later release, which has no MYRIAD device
        import openvino

        return openvino.Core().compile_model(model, device, {"INFERENCE_PRECISION_HINT": "f32"})
    core = IECore()
    network = core.read_network(model)
    network.input_info["image"].precision = "U8"
    detector = core.load_network(network, device)
    return lambda pixels: detector.infer({"image": pixels})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="the .xml file, with its .bin beside it")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--device", default="MYRIAD", help="MYRIAD (the stick) or CPU")
    parser.add_argument("--threshold", type=float, default=0.5, help="the lowest score to report")
    args = parser.parse_args()

    detect = load(args.model, args.device)
    for path in args.images:
        pixels, size = read(path)
        outputs = detect(pixels)
        found = persons(outputs["boxes"][0], outputs["scores"][0], args.threshold)
        print(f"{path}: {len(found)} person{'' if len(found) == 1 else 's'}")
        for score, box in found:
            left, top, right, bottom = box * np.tile(size, 2)
            print(f"  {score:.2f} at ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})")


if __name__ == "__main__":
    main()

"""Draw a dataset of shapes, and train YOLO11n on it from scratch, on one thread and offline.

    python benchmarks/yolo/shapes.py FOLDER [--images 512] [--epochs 12]

It needs Ultralytics, and leaves data.yaml, images/, labels/ and best.pt in FOLDER.
"""

import argparse
import os
import random
import shutil
from pathlib import Path

import yaml
from PIL import Image, ImageDraw

CLASSES = ["circle", "square", "triangle"]
SIZE = 128
# Wide, tall and square, so that letterboxing matters.
CANVASES = [(256, 192), (192, 256), (256, 256), (256, 160)]


def draw_image(rng: random.Random) -> tuple[Image.Image, list[str]]:
    """A few shapes that do not overlap, and their lines of a YOLO label file."""
    width, height = rng.choice(CANVASES)
    image = Image.new("RGB", (width, height), tuple(rng.randrange(90) for _ in range(3)))
    pen = ImageDraw.Draw(image)
    placed: list[tuple[int, int, int]] = []
    labels = []
    for _ in range(rng.choice([0, 2, 3, 3, 4, 4, 5, 5, 6, 6])):
        side = rng.randrange(44, 100)
        x, y = rng.randrange(width - side), rng.randrange(height - side)
        if any(x < a + s and a < x + side and y < b + s and b < y + side for a, b, s in placed):
            continue
        placed.append((x, y, side))
        kind = rng.randrange(len(CLASSES))
        colour = tuple(rng.randrange(130, 256) for _ in range(3))
        right, bottom = x + side - 1, y + side - 1
        if CLASSES[kind] == "circle":
            pen.ellipse((x, y, right, bottom), colour)
        elif CLASSES[kind] == "square":
            pen.rectangle((x, y, right, bottom), colour)
        else:
            pen.polygon([(x, bottom), (right, bottom), ((x + right) / 2, y)], colour)
        box = ((x + side / 2) / width, (y + side / 2) / height, side / width, side / height)
        labels.append(" ".join([str(kind), *(f"{value:.6f}" for value in box)]) + "\n")
    return image, labels


def draw_dataset(folder: Path, images: int, held_out: int = 100) -> Path:
    """Write a dataset in Ultralytics' layout, and return its data.yaml."""
    rng = random.Random(0)
    for split, count in (("val", held_out), ("train", images)):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image, labels = draw_image(rng)
            image.save(folder / "images" / split / f"{index:04}.png")
            (folder / "labels" / split / f"{index:04}.txt").write_text("".join(labels))
    data = folder / "data.yaml"
    names = dict(enumerate(CLASSES))
    data.write_text(yaml.safe_dump({"train": "images/train", "val": "images/val", "names": names}))
    return data


def train(data: Path, epochs: int) -> Path:
    """Train on `data`, and return best.pt, which is put beside it."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OMP_NUM_THREADS="1")
    import torch
    import ultralytics
    from ultralytics.data import utils

    ultralytics.settings.update(sync=False)
    utils.check_font = lambda *_: None  # It would download a font, for plots that are not drawn.
    model = ultralytics.YOLO("yolo11n.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    model.train(
        data=str(data), imgsz=SIZE, epochs=epochs, batch=8, nbs=8, optimizer="AdamW", lr0=0.002,
        warmup_epochs=1, warmup_bias_lr=0.0, mosaic=0.0, scale=0.2, cache="ram", workers=0,
        device="cpu", amp=False, pretrained=False, plots=False, val=False, seed=0,
        project=str(data.parent), name="run", exist_ok=True,
    )  # fmt: skip
    return Path(shutil.copy(data.parent / "run/weights/best.pt", data.parent))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=512)
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    train(draw_dataset(arguments.folder.resolve(), arguments.images), arguments.epochs)

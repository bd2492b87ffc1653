"""Draws recipes/dead_leaves/: overlapping discs, whose edges and sizes are distributed as in photographs.

They calibrate INT8 where no photographs can be shipped. Run it with Python to draw them again.
"""

import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

SIDE, COUNT = 224, 8


def picture(seed: int) -> Image.Image:
    rng = random.Random(seed)
    image = Image.new("RGB", (2 * SIDE, 2 * SIDE))
    pen, tint = ImageDraw.Draw(image), [rng.gauss(0, 25) for _ in "RGB"]
    for _ in range(12_000 // (1 + seed % 4)):
        radius = min((4 + 3 * (seed % 4)) * rng.paretovariate(2), SIDE / 2)
        centre, grey = (rng.uniform(0, 2 * SIDE), rng.uniform(0, 2 * SIDE)), rng.uniform(0, 255)
        pen.circle(centre, radius, tuple(round(grey + shift + rng.gauss(0, 20)) for shift in tint))
    return image.filter(ImageFilter.GaussianBlur(seed % 3)).reduce(2)


if __name__ == "__main__":
    folder = Path(__file__).parent.with_name("dead_leaves")
    folder.mkdir(exist_ok=True)
    for seed in range(COUNT):
        picture(seed).save(folder / f"{seed}.jpg", quality=70)

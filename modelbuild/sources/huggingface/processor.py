"""What an image processor does. Each model's has options of its own, so it is run on plain colours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild.api.lazy import np

PROBE = (512, 512)
"""The size that a processor which does not resize is taken to want."""
LEAST_TRAINED = 480
"""A detector whose processor gives only bounds, as DETR's does, is trained on sides from this up to 800.
At 800, the Myriad compiler does not finish."""
UNCROPPED = 384
"""From this size on, ConvNeXt's processor stretches, and ignores its `crop_pct`."""


@dataclass(frozen=True)
class Processor:
    size: list[int]
    color: str
    mean: list[float]
    std: list[float]
    fitting: dict[str, Any]
    """With the keys of the section `task`."""


def read(folder: Path) -> Processor:
    from PIL import Image
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    probes = [Image.new("RGB", PROBE, color) for color in ("black", "white", "red")]
    pixels = np.asarray(processor(images=probes, return_tensors="np")["pixel_values"], np.float64)
    height, width = pixels.shape[2:]
    black, white, red = pixels[:, :, height // 2, width // 2]
    std = 1 / (white - black)
    color = "BGR" if ((red - black) * std).argmax() == 2 else "RGB"
    # The processor computes in float32.
    mean, std = ([round(float(value), 6) + 0.0 for value in values] for values in (-black * std, std))
    bounds = dict(getattr(processor, "size", None) or {})
    is_free = bounds.get("shortest_edge") and bounds.get("longest_edge")
    size = [min(side, LEAST_TRAINED) if is_free else side for side in (height, width)]
    return Processor(size, color, mean, std, _fitting(processor, height))


def _fitting(processor: Any, height: int) -> dict[str, Any]:
    size = dict(getattr(processor, "size", None) or {})
    resized = size.get("shortest_edge") or size.get("height") or height
    ratio = None
    if getattr(processor, "crop_pct", None) and (height < UNCROPPED or "crop_size" in processor.to_dict()):
        ratio = processor.crop_pct
    elif getattr(processor, "do_center_crop", False):
        ratio = height / resized
    fitting = {"resize": "crop", "crop_ratio": min(ratio, 1)} if ratio else {"resize": "stretch"}
    is_bilinear = getattr(processor, "resample", None) in (None, 2, "bilinear")
    return fitting | {"interpolation": "bilinear" if is_bilinear else "bicubic"}

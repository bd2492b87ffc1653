"""Preprocessing in plain NumPy. The graph is verified against this, so the two share no arithmetic."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.edit.preprocess.pipeline import Pipeline


def apply(pipeline: Pipeline, sent: np.ndarray) -> np.ndarray:
    """What the network gets when the application sends `sent`."""
    feed, model, options = pipeline.feed, pipeline.model, pipeline.options
    is_planar = sent.ndim == 4 and feed.layout == "NCHW"
    x = (sent.transpose(0, 2, 3, 1) if is_planar else sent).astype(np.float64)
    if pipeline.frame:
        x = _from_nv12(x[..., 0]) if pipeline.frame == "NV12" else x[:, :, ::2] + 256 * x[:, :, 1::2]
    if pipeline.sizes:
        for axis, scaled, wanted in zip((1, 2), *pipeline.sizes, strict=True):
            x = _centred(_bilinear(x, axis, scaled), axis, wanted, options.padding)
    x = _recolored(x, feed.color, model.color)
    x = (x / options.divide - np.squeeze(options.mean)) / np.squeeze(options.std)
    if sent.ndim == 4 and model.layout == "NCHW":
        x = x.transpose(0, 3, 1, 2)
    if "int" in model.port.dtype:
        limits = np.iinfo(model.port.dtype)
        x = np.clip(np.round(x), limits.min, limits.max)
    return np.asarray(x, model.port.dtype, order="C")


def _from_nv12(rows: np.ndarray) -> np.ndarray:
    """As OpenCV's COLOR_YUV2RGB_NV12, without its rounding."""
    luma, chroma = np.split(rows, [rows.shape[1] * 2 // 3], axis=1)
    y = 1.164 * np.maximum(luma - 16, 0)
    u, v = (chroma[:, :, start::2].repeat(2, axis=1).repeat(2, axis=2) - 128 for start in (0, 1))
    return np.stack([y + 1.596 * v, y - 0.391 * u - 0.813 * v, y + 2.018 * u], axis=-1).clip(0, 255)


def _bilinear(x: np.ndarray, axis: int, size: int) -> np.ndarray:
    old = x.shape[axis]
    centres = np.clip((np.arange(size) + 0.5) * old / size - 0.5, 0, old - 1)
    below = centres.astype(int)
    share = (centres - below).reshape(-1, *[1] * (3 - axis))
    return x.take(below, axis) * (1 - share) + x.take(np.minimum(below + 1, old - 1), axis) * share


def _centred(x: np.ndarray, axis: int, size: int, padding: list[float]) -> np.ndarray:
    spare = abs(size - x.shape[axis])
    if size < x.shape[axis]:
        return x.take(np.arange(size) + spare // 2, axis)
    bar = np.broadcast_to(padding, x.take([0], axis).shape)
    return np.concatenate([bar.repeat(spare // 2, axis), x, bar.repeat(spare - spare // 2, axis)], axis)


def _recolored(x: np.ndarray, sent: str | None, wanted: str | None) -> np.ndarray:
    if sent is None or wanted is None or sent == wanted:
        return x
    if sent == "GRAY":
        return x.repeat(3, axis=-1)
    planes = dict(zip(sent, np.moveaxis(x, -1, 0), strict=True))
    if wanted == "GRAY":
        return (0.299 * planes["R"] + 0.587 * planes["G"] + 0.114 * planes["B"])[..., None]
    return np.stack([planes[letter] for letter in wanted], axis=-1)

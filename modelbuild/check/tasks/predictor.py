"""A model with its task: a photograph goes in, and predictions in its own pixels come out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.api.port import Port
from modelbuild.check.tasks import photograph
from modelbuild.check.tasks.decode import Decoder
from modelbuild.check.tasks.photograph import Placement, Size
from modelbuild.check.tasks.prediction import MIN_SCORE, Context, Prediction
from modelbuild.check.verify import frames

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Fitted:
    """A photograph that is ready to be run."""

    inputs: Tensors
    size: Size
    """The photograph's."""
    network: Size
    place: Placement
    """Of the photograph in the network's input."""


@dataclass(frozen=True)
class Found:
    """A prediction whose boxes and keypoints are in the photograph's pixels. Masks are mapped on demand."""

    prediction: Prediction
    fitted: Fitted

    def mask(self, index: int) -> np.ndarray:
        """[H, W]: whether each pixel of the photograph belongs to that object."""
        masks, boxes = self.prediction.masks, self.prediction.boxes
        assert masks is not None and boxes is not None
        left, top, right, bottom = boxes[index].round().astype(int).tolist()
        mask = np.zeros(self.fitted.size[::-1], bool)
        if right > left and bottom > top:
            plane = masks[index].astype(np.float32)
            mask[top:bottom, left:right] = self._sampled(plane, left, top, right, bottom) > 0
        return mask

    def class_map(self) -> np.ndarray:
        """[H, W]: the class of each pixel of the photograph, and -1 where it was cropped away."""
        assert self.prediction.class_map is not None
        return self._sampled(self.prediction.class_map.astype(np.int32) + 1, 0, 0, *self.fitted.size) - 1

    def _sampled(self, plane: np.ndarray, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        from PIL import Image

        place, size, network = self.fitted.place, self.fitted.size, self.fitted.network
        x, y = plane.shape[1] / network[0], plane.shape[0] / network[1]
        step_x, step_y = x * place.width / size[0], y * place.height / size[1]
        matrix = (step_x, 0, x * place.left + left * step_x, 0, step_y, y * place.top + top * step_y)
        method = Image.Resampling.BILINEAR if plane.dtype.kind == "f" else Image.Resampling.NEAREST
        image = Image.fromarray(np.ascontiguousarray(plane))
        return np.asarray(
            image.transform((right - left, bottom - top), Image.Transform.AFFINE, matrix, method)
        )


@dataclass(frozen=True)
class Predictor:
    run: Callable[[Tensors], Tensors]
    task: Mapping[str, Any]
    """As the step `task` writes it."""
    decode: Decoder
    port: Port
    """The input of `run`."""
    feed: Mapping[str, Any]
    """Its color, layout and range, as far as they are known."""

    def __call__(self, image: Image, min_score: float = MIN_SCORE) -> Found:
        fitted = self.fit(image)
        return self.read(self.run(fitted.inputs), fitted, min_score)

    def fit(self, image: Image) -> Fitted:
        port, feed = frames.unpacked(self.port, self.feed)
        layout, known = photograph.layout_of(port, feed.get("layout")), self.task["input"]
        height, width = (
            dim if isinstance(dim := (port.shape or [])[layout.index(letter)], int) else fixed or own
            for letter, fixed, own in zip("HW", known["size"], image.size[::-1], strict=True)
        )
        frame, network = (width, height), (known["size"][1] or width, known["size"][0] or height)
        picture, place = photograph.fitted(image, frame, self.task)
        place = place.inside(Placement.of(frame, network, known["resize"]), frame)
        inputs = {port.name: frames.packed(photograph.tensor(picture, port, feed), self.port, self.feed)}
        return Fitted(inputs, image.size, network, place)

    def read(self, outputs: Tensors, fitted: Fitted, min_score: float = MIN_SCORE) -> Found:
        if (batch := len(fitted.inputs[self.port.name])) > 1:
            outputs = {name: x[:1] if x.shape[:1] == (batch,) else x for name, x in outputs.items()}
        context = Context(self.task["kind"], fitted.network[::-1], self.task["classes"], min_score)
        found, place = self.decode(outputs, context), fitted.place
        corner = np.array([place.left, place.top])
        scale = np.array(fitted.size) / [place.width, place.height]
        if found.boxes is not None:
            boxes = ((found.boxes.reshape(-1, 2, 2) - corner) * scale).clip(0, fitted.size)
            found = replace(found, boxes=boxes.reshape(-1, 4))
        if found.keypoints is not None:
            found = replace(found, keypoints=(found.keypoints - [*corner, 0]) * [*scale, 1])
        return Found(found, fitted)

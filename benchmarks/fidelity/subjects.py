"""A model with its images, and what counts as another prediction."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.graph import interface
from modelbuild.graph.model import OnnxModel
from modelbuild.graph.run import Session

GIVEN = 4
"""How many images stand for `verify.samples`. Predictions are judged on the others."""
THRESHOLD = 0.25
FEWEST = 10
"""An untrained detector has no threshold: this many of its best scores are its detections."""


@dataclass
class Subject:
    """It takes planar RGB in 0..255."""

    model: onnx.ModelProto
    images: np.ndarray
    scores: tuple[str, int, int]
    """The output that has them, its axis of classes, and the index of the first class."""
    boxes: str | None = None
    """For a detector: the output whose first four channels are boxes, on the same axis."""
    is_trained: bool = True

    @cached_property
    def port(self) -> Port:
        return interface.inputs(self.model)[0]

    @cached_property
    def samples(self) -> list[Sample]:
        run, inputs = Session(self.model), ({self.port.name: image[None]} for image in self.images)
        return [Sample(each, run(each)) for each in inputs]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        trace = OnnxModel(self.model).trace(self.samples[0].inputs)
        return {tensor.name: tensor.data.shape for tensor in trace.tensors}

    def predicted_classes(self) -> list[int]:
        found = Counter[int]()
        for sample in self.samples[GIVEN:]:
            scores = self._scores(sample.outputs)
            found.update(self._detected(scores).nonzero()[0] if self.boxes else scores.argmax(0))
        return [int(index) for index, _ in found.most_common(4)]

    def differs(self, actual: Tensors, expected: Tensors) -> bool:
        """Another top class; another class on over 1% of the pixels; or a detection that comes, goes, or
        moves by over 2% of the range of the boxes' coordinates."""
        ours, theirs = self._scores(actual), self._scores(expected)
        if not self.boxes:
            return bool(np.mean(ours.argmax(0) != theirs.argmax(0)) > 0.01)
        found = self._detected(theirs)
        moved, boxes = (self._channels(side[self.boxes])[:4] for side in (actual, expected))
        distance = np.abs(moved - boxes)[:, found.any(0)].max(initial=0)
        return bool((self._detected(ours) != found).any() or not distance <= 0.02 * np.ptp(boxes))

    def _channels(self, output: np.ndarray) -> np.ndarray:
        return np.moveaxis(output, self.scores[1], 0).reshape(output.shape[self.scores[1]], -1)

    def _scores(self, outputs: Tensors) -> np.ndarray:
        return self._channels(outputs[self.scores[0]])[self.scores[2] :]

    def _detected(self, scores: np.ndarray) -> np.ndarray:
        return scores >= (THRESHOLD if self.is_trained else np.sort(scores, None)[-FEWEST])

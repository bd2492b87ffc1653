"""The nodes that make a layout's outputs from a head's last convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild.api.lazy import np
from modelbuild.edit.yolo.branches import Level
from modelbuild.graph.builder import Builder
from modelbuild.graph.nodes import Tensor

VISIBLE = 16.0
"""The logit that DepthAI is given for a keypoint of a model that has none."""
CENTRE_AND_SIZE = [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]]
"""From the distances to a box's left, top, right and bottom."""


@dataclass(frozen=True)
class Keypoints:
    dims: int
    gain: int
    """A keypoint is at (gain * value + origin) * stride, where the origin is a place in its cell."""
    origin: float


@dataclass(frozen=True)
class Head:
    add: Builder
    opset: int
    height: int
    """The input's."""
    levels: Sequence[Level]
    keypoints: Keypoints | None

    def grids(self) -> dict[str, Tensor]:
        """Named as DepthAI looks for them."""
        add, grids, extras = self.add, {}, {}
        for number, level in enumerate(self.levels, 1):
            scores = add.op("Sigmoid", level.scores)
            if self.opset < 18:
                best = add.op("ReduceMax", scores, axes=[1])
            else:
                best = add.op("ReduceMax", scores, [1])
            name = f"output{number}_{'yolov6r2' if level.extra is None else 'yolov8'}"
            grids[name] = add.concat([self._distances(level), best, scores], 1)
            if self.keypoints:
                extras[f"kpt_output{number}"] = self._points(level, (0, 1, 2))
            elif level.extra is not None:
                extras[f"output{number}_masks"] = add.op("Identity", level.extra)
        return grids | extras

    def apart(self) -> dict[str, Tensor]:
        """Each grid is decoded by itself, so that INT8 rounds a position in pixels only once."""
        add, columns = self.add, []
        for level in self.levels:
            offsets = np.array(CENTRE_AND_SIZE) * self._stride(level)
            x, y = self._cells(level, 0.5)
            boxes = self._flat(self._mix(self._distances(level), offsets), level)
            parts = {
                "boxes": add.op("Add", boxes, np.array([[x, y, 0 * x, 0 * y]], np.float32)),
                "scores": self._flat(add.op("Sigmoid", level.scores), level),
            }
            if self.keypoints:
                parts["keypoints"] = self._points(level, (0, 1))
                if self.keypoints.dims == 3:
                    parts["keypoint_scores"] = add.op("Sigmoid", self._points(level, (2,)))
            elif level.extra is not None:
                parts["coefficients"] = self._flat(level.extra, level)
            columns.append(parts)
        return {name: add.concat([parts[name] for parts in columns], 2) for name in columns[0]}

    def _distances(self, level: Level) -> Tensor:
        add, (batch, channels, rows, columns) = self.add, level.boxes.shape
        if (bins := channels // 4) == 1:
            return level.boxes
        logits = add.op("Reshape", level.boxes, [batch, 4, bins, rows * columns])
        if self.opset < 13:  # Before that, Softmax joins its axis with all that follow.
            shares = add.op("Softmax", add.op("Transpose", logits, perm=[0, 1, 3, 2]), axis=3)
            shares = add.op("Transpose", shares, perm=[0, 3, 1, 2])
        else:
            shares = add.op("Softmax", add.op("Transpose", logits, perm=[0, 2, 1, 3]), axis=1)
        return add.op("Reshape", self._mix(shares, np.arange(bins)[None]), [batch, 4, rows, columns])

    def _points(self, level: Level, parts: Sequence[int]) -> Tensor:
        """The `parts` of each keypoint, among x, y (in pixels) and logit: [batch, channels, cells]."""
        assert self.keypoints and level.extra is not None
        dims, channels = self.keypoints.dims, level.extra.shape[1]
        scale = self.keypoints.gain * self._stride(level)
        x, y = self._cells(level, self.keypoints.origin)
        one = np.diag([scale, scale, 1])[list(parts), :dims]
        shifts = np.array([x, y, np.full_like(x, VISIBLE * (dims == 2))], np.float32)[list(parts)]
        points = self._flat(self._mix(level.extra, np.kron(np.eye(channels // dims), one)), level)
        return (
            self.add.op("Add", points, np.tile(shifts, (1, channels // dims, 1))) if shifts.any() else points
        )

    def _stride(self, level: Level) -> float:
        return self.height / level.boxes.shape[2]

    def _cells(self, level: Level, origin: float) -> np.ndarray:
        """The x and the y of each cell, in pixels."""
        return (np.indices(level.boxes.shape[2:]).reshape(2, -1)[::-1] + origin) * self._stride(level)

    def _mix(self, x: Tensor, matrix: np.ndarray) -> Tensor:
        return self.add.op("Conv", x, matrix[:, :, None, None].astype(np.float32), kernel_shape=[1, 1])

    def _flat(self, x: Tensor, level: Level) -> Tensor:
        batch, _, rows, columns = level.boxes.shape
        return self.add.op("Reshape", x, [batch, -1, rows * columns])

"""Top-1 and top-5, mAP and mIoU, taken one image at a time."""

from __future__ import annotations

import base64
import io
from collections import Counter
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.formats import Entry
from modelbuild.check.tasks.prediction import MIN_SCORE, MOST_OBJECTS
from modelbuild.check.tasks.predictor import Found

LOWEST_SCORE = 0.001
"""mAP counts objects from this score on."""
UNLABELLED = 255
"""In a mask, the pixels that do not count."""
IOU_TYPES = {"instances": {"mask_": "segm"}, "pose": {"pose_": "keypoints"}}
"""By kind, what is scored beside the boxes: the prefix of its metrics, and COCO's name."""


class TopK:
    def __init__(self) -> None:
        self._places: Counter[int] = Counter()

    def add(self, found: Found, label: Entry) -> None:
        self._places[found.prediction.classes.tolist().index(label["class"])] += 1

    def result(self) -> dict[str, float]:
        total = self._places.total()
        return {f"top{k}": sum(self._places[place] for place in range(k)) / total for k in (1, 5)}


class MeanIoU:
    """Over the classes that are labelled or predicted anywhere, at the size of the images."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._counts = np.zeros((3, 1 << 16), np.int64)

    def add(self, found: Found, label: Entry) -> None:
        predicted = found.class_map()
        true = class_map_of(label) if "class_map" in label else self._read(label["mask"], predicted.shape)
        counted = (predicted >= 0) & (true >= 0)
        predicted, true = predicted[counted], true[counted]
        for row, classes in enumerate((predicted, true, true[predicted == true])):
            counts = np.bincount(classes)
            self._counts[row, : len(counts)] += counts

    def _read(self, place: list[str], shape: tuple[int, ...]) -> np.ndarray:
        from PIL import Image

        try:
            with Image.open(self._dataset.path(place)) as image:
                true = np.asarray(image).astype(np.int32)
        except OSError:
            raise BuildError(f"the mask {place[1]} cannot be read.") from None
        if true.shape != shape:
            raise BuildError(
                f"the mask {place[1]} should be of its image's size, with one class number a pixel."
            )
        count = len(self._dataset.names or ())
        if count == 2 and not (true == 1).any():
            true[true == UNLABELLED] = 1  # black and white
        elif count <= UNLABELLED:
            true[true == UNLABELLED] = -1
        if count and true.max() >= count:
            raise BuildError(f"the mask {place[1]} has class {true.max()}, and the model has {count}.")
        return true

    def result(self) -> dict[str, float]:
        predicted, true, shared = self._counts
        union = predicted + true - shared
        return {"miou": float((shared[union > 0] / union[union > 0]).mean())} if union.any() else {}


class MeanAP:
    """COCO's, for boxes, and also for masks or keypoints. All of an image's objects count, not only 100."""

    def __init__(self, kind: str, classes: int) -> None:
        self._classes, self._images = classes, 0
        self._types = {"": "bbox"} | IOU_TYPES.get(kind, {})
        self._evaluators: dict[str, Any] = {}

    def add(self, found: Found, label: Entry) -> None:
        width, height = found.fitted.size
        if label.get("size") == [height, width] != [width, height]:
            raise BuildError(f"{label['image'][1]} is labelled as it is stored, and its EXIF tag turns it.")
        self._images += 1
        keypoints = found.prediction.keypoints
        counts = {len(one["keypoints"]) for one in label["objects"] if "keypoints" in one}
        if keypoints is not None and len(keypoints) and counts - {keypoints.shape[1]}:
            raise BuildError(
                f"the model gives {keypoints.shape[1]} keypoints, and a label has {max(counts)}."
            )
        points = keypoints.shape[1] if keypoints is not None and len(keypoints) else max(counts, default=0)
        for prefix, iou_type in self._types.items():
            if iou_type == "keypoints" and not points:
                continue
            if prefix not in self._evaluators:
                self._evaluators[prefix] = self._evaluator(iou_type, points)
            true = [self._annotation(one, iou_type, width, height) for one in label["objects"]]
            image = {"id": self._images, "width": width, "height": height}
            self._evaluators[prefix].update([image], true, self._results(found, iou_type))

    def _results(self, found: Found, iou_type: str) -> Any:
        prediction = found.prediction
        boxes, scores, classes = prediction.boxes, prediction.scores, prediction.classes
        assert boxes is not None
        if iou_type == "bbox":
            images = np.full(len(boxes), self._images, np.float64)
            return np.column_stack([images, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores, classes])
        return [
            {"image_id": self._images, "category_id": int(classes[row]), "score": float(scores[row])}
            | (
                {"segmentation": _encoded(found.mask(row))}
                if prediction.keypoints is None
                else {"keypoints": prediction.keypoints[row].ravel().tolist()}
            )
            for row in range(len(boxes))
        ]

    def _annotation(self, one: Entry, iou_type: str, width: int, height: int) -> dict[str, Any]:
        x0, y0, x1, y1 = (share * side for share, side in zip(one["box"], (width, height) * 2, strict=True))
        # Keypoints are scored against the object's area. With no outline, 0.53 of the box is customary.
        area = one["area"] * width * height if "area" in one else 0.53 * (x1 - x0) * (y1 - y0)
        made = {"image_id": self._images, "category_id": one["class"], "iscrowd": one.get("crowd", 0)}
        made |= {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": max(area, 0)}
        if iou_type == "segm":
            polygons = [np.reshape(polygon, (-1, 2)) * (width, height) for polygon in one.get("polygons", ())]
            made["segmentation"] = one.get("rle") or [polygon.ravel().tolist() for polygon in polygons]
        elif iou_type == "keypoints":
            points = np.reshape(one.get("keypoints", []), (-1, 3)) * (width, height, 1)
            made |= {"keypoints": points.ravel().tolist(), "num_keypoints": int((points[:, 2] > 0).sum())}
        return made

    def _evaluator(self, iou_type: str, keypoints: int) -> Any:
        import hotcoco

        params = hotcoco.Params(iou_type)
        params.max_dets, params.area_rng, params.area_rng_lbl = [MOST_OBJECTS], [[0, 1e10]], ["all"]
        if keypoints not in (0, 17):
            params.kpt_oks_sigmas = [1 / keypoints] * keypoints
        categories = [{"id": index, "name": str(index)} for index in range(self._classes)]
        return hotcoco.StreamingEval(categories, iou_type, params=params)

    def result(self) -> dict[str, float]:
        figures = {}
        for prefix, evaluator in self._evaluators.items():
            whole = evaluator.finalize()
            whole.accumulate()
            precision = np.asarray(whole.eval["precision"])
            for name, values in (("map50", precision[0]), ("map50_95", precision)):
                if (values >= 0).any():
                    figures[prefix + name] = float(values[values >= 0].mean())
        return figures


def for_task(kind: str, dataset: Dataset) -> TopK | MeanIoU | MeanAP:
    if kind == "classification":
        return TopK()
    return MeanIoU(dataset) if kind == "segmentation" else MeanAP(kind, len(dataset.names or ()) or 2000)


def as_label(found: Found, has_masks: bool = True) -> Entry:
    """What a user would be shown of a prediction, in the form of a label."""
    from PIL import Image

    prediction, size = found.prediction, found.fitted.size
    if prediction.class_map is not None:
        stored = io.BytesIO()
        Image.fromarray((found.class_map() + 1).astype(np.uint16)).save(stored, "png", compress_level=1)
        return {"class_map": base64.b64encode(stored.getvalue()).decode()}
    if prediction.boxes is None:
        return {"class": int(prediction.classes[0]), "score": float(prediction.scores[0])}
    objects = []
    for index in np.flatnonzero(prediction.scores >= MIN_SCORE).tolist():
        one = {"class": int(prediction.classes[index]), "score": float(prediction.scores[index])}
        objects.append(one | {"box": (prediction.boxes[index] / (size * 2)).tolist()})
        if prediction.keypoints is not None:
            objects[-1]["keypoints"] = [[*(point[:2] / size), 2] for point in prediction.keypoints[index]]
        if prediction.masks is not None and has_masks:
            objects[-1]["rle"] = _encoded(found.mask(index))
    return {"objects": objects}


def _encoded(mask: np.ndarray) -> dict[str, Any]:
    """COCO's run lengths."""
    import hotcoco

    counts = hotcoco.mask.encode(np.asfortranarray(mask, np.uint8))["counts"]
    return {"size": list(mask.shape), "counts": counts if isinstance(counts, str) else counts.decode()}


def class_map_of(label: Entry) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(base64.b64decode(label["class_map"])))).astype(np.int32) - 1

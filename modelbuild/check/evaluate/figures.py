"""The metrics' names, and the limit on their drop. Nothing heavy is imported here."""

from collections.abc import Mapping

TITLES = {
    "top1": "top-1",
    "top5": "top-5",
    "map50_95": "mAP50-95",
    "map50": "mAP50",
    "mask_map50_95": "mask mAP50-95",
    "mask_map50": "mask mAP50",
    "pose_map50_95": "pose mAP50-95",
    "pose_map50": "pose mAP50",
    "miou": "mIoU",
    "agreement": "agreement",
}
MAIN = ("mask_map50_95", "pose_map50_95", "map50_95", "top1", "miou", "agreement")


def main(accuracy: Mapping[str, float]) -> str | None:
    """The metric that `max_drop` is of."""
    return next((name for name in MAIN if name in accuracy), None)


def drop(accuracy: Mapping[str, float], reference: Mapping[str, float]) -> float:
    """Of the main metric. The reference agrees with itself wholly."""
    name = str(main(accuracy))
    return round(reference.get(name, 1) - accuracy[name], 4)


def text(accuracy: Mapping[str, float]) -> str:
    return ", ".join(f"{title} {accuracy[name]:.3f}" for name, title in TITLES.items() if name in accuracy)

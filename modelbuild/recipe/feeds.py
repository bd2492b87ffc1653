"""The `preprocess` sections as one target has them."""

from collections.abc import Mapping
from typing import Any

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.feed import Feed
from modelbuild.api.step import Step
from modelbuild.check.verify.frames import FRAMES
from modelbuild.edit.preprocess.options import Preprocess, channels

Sections = Mapping[str, Preprocess]


def with_feed(sections: Sections, feed: Feed, key: Key) -> Sections:
    """Each image's section, with the parts of its feed that `feed` gives replaced."""
    images = [name for name, section in sections.items() if len(sections) == 1 or _is_image(section)]
    if not images:
        raise BuildError("say first what the network takes, in `preprocess: {INPUT: {model: {...}}}`.", key)
    changed = {}
    for name in images:
        data = _with_model_side(sections[name])
        if feed.color and "color" not in data["model"]:
            raise BuildError(f"say which colours the network takes, in `preprocess.{name}.model.color`.", key)
        sent, span = data["feed"] | feed.plain(), feed.range
        if not span and (feed.dtype == "uint8" or feed.color in FRAMES):
            sent.pop("range", None)
            span = None if sent.get("color") == "RAW16" else [0, 255]
        elif span and not feed.dtype and sent.get("dtype") == "uint8":
            sent["dtype"] = "float32"
        changed[name] = Preprocess.model_validate(data | {"feed": sent} | _rescaled(sections[name], span))
    return {**sections, **changed}


def _rescaled(section: Preprocess, new: list[float] | None) -> dict[str, Any]:
    """The `divide` and `mean` that give the network the same values from a feed of the range `new`."""
    old = section.feed_range
    if not old or not new or old == tuple(new):
        return {}
    divide = section.divide * (new[1] - new[0]) / (old[1] - old[0])
    shift = new[0] / divide - old[0] / section.divide
    return {"divide": divide, "mean": [mean + shift for mean in section.mean]}


def without_uint16(sections: Sections, key: Key) -> Sections:
    """With each 16-bit feed as RAW16."""
    changed = {}
    for name, section in sections.items():
        if section.feed.dtype == "uint16":
            if section.sent_color not in (None, "GRAY"):
                raise BuildError("this target takes 16 bits only as GRAY. Give it a `feed` of its own.", key)
            feed = section.feed.plain("layout", "size") | {"color": "RAW16", "dtype": "uint8"}
            changed[name] = Preprocess.model_validate(section.plain() | {"feed": feed})
    return {**sections, **changed}


def split_numbers(sections: Sections) -> tuple[Sections, dict[str, dict[str, Any]]]:
    """What stays in the graph, and `Upstream.normalization`.

    Mean and std come out unless the graph resizes or mixes colours, which must happen before them.
    """
    inside, numbers = {}, {}
    for name, section in sections.items():
        data = _with_model_side(section)
        sent, trained = section.feed.color or section.model.color, data["model"].get("color")
        mean, std = [0.0], [1.0]
        if not section.feed.size and sent not in FRAMES and (not sent or channels(sent) == channels(trained)):
            order = -1 if sent != trained else 1
            mean, std = (
                [x * section.divide for x in values[::order]] for values in (section.mean, section.std)
            )
            data |= {"divide": 1, "mean": 0, "std": 1}
        layout = data["model"]["layout"]
        inside[name] = Preprocess.model_validate(
            data | {"feed": data["feed"] | {"layout": layout, "dtype": "float32"}}
        )
        numbers[name] = {"mean": mean, "std": std, "layout": layout}
    return inside, numbers


def sections_of(reference: Step) -> Sections:
    """Those of a step that makes the reference samples, for the recipe's feed or a target's."""
    return {name: Preprocess.model_validate(data) for name, data in reference.options["preprocess"].items()}


def sent(reference: Step) -> dict[str, dict[str, Any]]:
    """Each input's color and layout, as far as they are known, and its range unless that is 0 to 255."""
    return {
        name: section.model.plain("color", "layout")
        | section.feed.plain("color", "layout")
        | ({"range": list(span)} if (span := section.feed_range) and span != (0, 255) else {})
        for name, section in sections_of(reference).items()
    }


def _is_image(section: Preprocess) -> bool:
    return any((section.feed.color, section.feed.layout, section.feed.size, *section.model.plain()))


def _with_model_side(section: Preprocess) -> dict[str, Any]:
    """What the model's side leaves out is as the recipe's feed has it, not as a target's."""
    color = {"color": section.sent_color} if section.sent_color else {}
    model = {"layout": section.feed.layout or "NCHW"} | color | section.model.plain()
    return section.plain() | {"model": model}

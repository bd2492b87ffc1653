"""Matching a dataset's classes to a model's."""

from collections.abc import Sequence

from modelbuild.api.errors import BuildError, listed
from modelbuild.check.tasks.classes import difference, is_background, normalized


def match(dataset: Sequence[str], model: Sequence[str]) -> tuple[list[int], str | None]:
    """The model's index of each of the dataset's classes, and a warning if the match may be wrong.

    1. Equal lists match in order.
    2. If the model has every name, they match by name. "tench, Tinca tinca" is also called "tench".
    3. Lists of one length match in order, unless a name that both have stands in two places.
    """
    ours, theirs = list(map(normalized, dataset)), list(map(normalized, model))
    if ours == theirs:
        return list(range(len(ours))), None
    known = {name.partition(",")[0]: index for index, name in enumerate(theirs)}
    known |= {name: index for index, name in enumerate(theirs)}
    if all(name in known for name in ours):
        return [known[name] for name in ours], None
    if all(name.isdecimal() and int(name) < len(model) for name in ours):
        return list(map(int, ours)), None
    skipped = int(len(model) == len(ours) + 1 and is_background(model[0]))
    in_order = list(range(skipped, len(model)))
    if len(in_order) == len(ours) and all(
        name not in known or theirs[index].partition(",")[0] == name.partition(",")[0]
        for index, name in zip(in_order, ours, strict=True)
    ):
        change = difference(model[skipped:], dataset)
        return in_order, f"classes are matched by their order, as the dataset names them otherwise: {change}."
    unknown = [name for name in dataset if normalized(name) not in known]
    raise BuildError(
        f"the dataset's {len(dataset)} classes do not fit the model's {len(model)}, "
        f"which lack {listed(unknown, 5)}. The model has: {listed(model)}."
    )

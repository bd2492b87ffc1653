"""Matching a dataset's classes to a model's."""

import re
from collections.abc import Sequence

from modelbuild.api.errors import BuildError, listed
from modelbuild.check.tasks.classes import difference, is_background, normalized

NUMBERED = re.compile(r"(n|c|label|class) ?\d+|\d+")
"""A name that says nothing, such as ImageNet's folder n01440764, or LABEL_0."""


def match(dataset: Sequence[str], model: Sequence[str]) -> tuple[list[int], str | None]:
    """The model's index of each of the dataset's classes, and a warning if the match may be wrong.

    1. Equal lists match in order.
    2. If the model has every name, they match by name. "tench, Tinca tinca" is also called "tench".
    3. Lists of one length match in order if one has only numbers for names, or if most names agree and
       none stands in two places.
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
    if len(model) - skipped == len(ours) and _fit_in_order(ours, theirs[skipped:]):
        in_order = list(range(skipped, len(model)))
        change = difference(model[skipped:], dataset)
        return in_order, f"classes are matched by their order, as the dataset names them otherwise: {change}."
    unknown = [name for name in dataset if normalized(name) not in known]
    raise BuildError(
        f"the dataset's {len(dataset)} classes do not fit the model's {len(model)}, "
        f"which lack {listed(unknown, 5)}. The model has: {listed(model)}. "
        "If they are the same under other names, give the dataset's in `task.classes`."
    )


def _fit_in_order(*lists: list[str]) -> bool:
    if any(all(map(NUMBERED.fullmatch, names)) for names in lists):
        return True
    ours, theirs = ([name.partition(",")[0] for name in names] for names in lists)
    differing = [name for name, other in zip(ours, theirs, strict=True) if name != other]
    return 2 * len(differing) < len(ours) and not set(differing) & set(theirs)

"""The differences between two manifests, as data and as text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from modelbuild.api.errors import printable
from modelbuild.api.port import Port
from modelbuild.check.evaluate.figures import TITLES
from modelbuild.check.tasks import classes

Manifest = Mapping[str, Any]
Change = dict[str, Any]
GROUPS = ("interface", "classes", "accuracy", "size", "cost")
REFERENCE = "reference"


def between(old: Manifest, new: Manifest) -> dict[str, Any]:
    """Each group lists `of` what, `name`, `old` and `new`: null where a side has none.

    Accuracy is listed even where it is equal, and all else only where it differs.
    """
    sides = [dict(_values(manifest)) for manifest in (old, new)]
    found: dict[str, Any] = {"old": old["name"], "new": new["name"], **{group: [] for group in GROUPS}}
    targets = [manifest.get("targets") for manifest in (old, new)]
    for key in sides[0] | sides[1]:
        group, of, name = key
        before, after = (side.get(key) for side in sides)
        # The first release's manifests describe no targets. Of a target that came or went, that is enough.
        is_of_both = all(own is not None and (of in own or name == "target") for own in targets)
        if (of in (REFERENCE, "artifacts") or is_of_both or group == "accuracy") and (
            before != after or group == "accuracy"
        ):
            found[group].append({"of": of, "name": name, "old": before, "new": after})
    found["warnings"] = list(_warnings(old, new, found))
    return found


def _values(manifest: Manifest) -> Iterator[tuple[tuple[str, str, str], Any]]:
    feeds = {
        name: section["model"] | {key: value for key, value in section["feed"].items() if key != "size"}
        for name, section in manifest["recipe"].get("preprocess", {}).items()
    }
    inputs = [feeds.get(port["name"], {}) | port for port in manifest["inputs"]]
    reference = {"inputs": inputs, "outputs": manifest["outputs"], "accuracy": manifest.get("accuracy", {})}
    for of, entry in {REFERENCE: reference, **manifest.get("targets", {})}.items():
        if of != REFERENCE:
            yield ("interface", of, "target"), entry["verified"]
        for role in ("inputs", "outputs"):
            yield ("interface", of, role), ", ".join(map(_port, entry[role]))
        for name, value in entry.get("accuracy", {}).items():
            yield ("accuracy", of, name), value
        for name, value in entry.get("cost", {}).items():
            yield ("size" if name == "bytes" else "cost", of, name), value
    for key, value in manifest.get("task", {}).items():
        if key != "input":
            yield ("classes" if key == "classes" else "interface", REFERENCE, f"task.{key}"), value or None
    yield ("size", "artifacts", "bytes"), sum(file["size"] for file in manifest["artifacts"].values())


def _port(port: Mapping[str, Any]) -> str:
    words = [str(port[key]) for key in ("color", "layout") if key in port]
    words += [f"{key} {port[key]}" for key in ("range", "scale", "zero_point") if key in port]
    return " ".join([str(Port(port["name"], port["dtype"], port["shape"])), *words])


def _warnings(old: Manifest, new: Manifest, found: Mapping[str, Any]) -> Iterator[str]:
    for change in found["classes"]:
        if change["old"] and change["new"] and (how := classes.difference(change["old"], change["new"])):
            yield f"The classes changed, which an application that uses their numbers will miss: {how}."
    labels = [manifest["steps"].get("dataset", {}).get("facts") for manifest in (old, new)]
    if all(labels) and labels[0] != labels[1]:
        yield "The two builds were scored on different data."


def text(found: Mapping[str, Any], markdown: bool) -> str:
    escape = _escaped if markdown else printable
    lines = [f"{'### ' * markdown}{escape(found['old'])} (old) and {escape(found['new'])} (new)"]
    for warning in found["warnings"]:
        lines += ["", f"**Warning:** {escape(warning)}" if markdown else f"warning: {escape(warning)}"]
    for group in filter(found.get, GROUPS):
        rows = [[group.capitalize(), "Old", "New", "Change"]]
        rows += [list(map(escape, row)) for change in found[group] for row in _rows(change)]
        lines += ["", *(_markdown(rows) if markdown else _columns(rows))]
    if same := [group for group in GROUPS if not found[group] and group != "accuracy"]:
        lines += ["", f"Unchanged: {', '.join(same)}."]
    return "\n".join(lines)


def _rows(change: Change) -> Iterator[list[str]]:
    name, old, new = change["name"], change["old"], change["new"]
    if name == "task.classes":
        sides = [dict(enumerate(names or ())) for names in (old, new)]
        moved = [index for index in sides[0] | sides[1] if sides[0].get(index) != sides[1].get(index)]
        yield from ([str(index), *(side.get(index, "-") for side in sides), ""] for index in moved[:20])
        if len(moved) > 20:
            yield [f"and {len(moved) - 20} more", "", "", ""]
        return
    step = ""
    if all(type(value) in (int, float) for value in (old, new)):
        step = f"{new - old:+.4f}" if name in TITLES else f"{new / old - 1:+.1%}" if old else ""
    yield [
        f"{change['of']}: {TITLES.get(name) or name.replace('_', ' ')}",
        _cell(name, old),
        _cell(name, new),
        step,
    ]


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if name in TITLES else f"{value:,}" if type(value) is int else str(value)


def _columns(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if sum(widths) <= 110:
        return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return iter([rows[0][0], *(f"{name}\n  old  {old}\n  new  {new}" for name, old, new, _ in rows[1:])])


def _markdown(rows: list[list[str]]) -> Iterator[str]:
    return (f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * 4, *rows[1:]))


def _escaped(value: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~@#$]", r"\\\g<0>", printable(value))

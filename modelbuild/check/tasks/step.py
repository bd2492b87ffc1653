"""The step `task`: the recipe's section over what the source knows, with every default filled in."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.options import Download
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.tasks import classes, decode, photograph
from modelbuild.check.tasks.options import FILE, Task
from modelbuild.graph import files, interface

DEFAULTS: dict[str, Any] = {
    "classes": None,
    "args": {},
    "resize": "stretch",
    "pad_color": [0],
    "crop_ratio": 1.0,
    "interpolation": "bilinear",
    "antialias": True,
}
FITTING = ("resize", "pad_color")
"""The keys that the task takes from `preprocess`, unless it has its own."""


def step(
    task: Task | None, source: str, graph: Output, preprocess: Mapping[str, Any], sizes: Mapping[str, int]
) -> Step:
    """`preprocess` has, for each input, the network's `layout`, and the graph's `FITTING`."""
    given = task.plain() if task else {}
    inputs: dict[str, Input] = {"source": Output(source, (FILE,)), "graph": graph}
    if task and isinstance(task.classes, Download):
        inputs["classes"] = task.classes.input(("task", "classes"))
        del given["classes"]
    return Step("task", run, ("task",), {"task": given, "preprocess": preprocess, "sizes": sizes}, inputs)


def read(folder: Path) -> dict[str, Any] | None:
    """The task in a step's folder. None where neither the source nor the recipe has one."""
    return json.loads((folder / FILE).read_bytes()) if (folder / FILE).exists() else None


def run(job: Job) -> Result:
    known = Task.model_validate(read(job.inputs["source"]) or {}).plain()
    given = dict(job.options["task"])
    if "classes" in job.inputs:
        try:
            given["classes"] = classes.read(job.inputs["classes"])
        except BuildError as error:
            raise BuildError(str(error), ("task", "classes")) from None
    if not known and not given:
        return Result("none")
    port, *others = interface.inputs(files.load_outline(job.inputs["graph"] / files.MODEL))
    if others:
        raise BuildError(f"a task is for a model with one input, an image. This has {len(others) + 1}.")
    section = job.options["preprocess"].get(port.name, {})
    task = merged(known, given, {key: section[key] for key in FITTING if key in section})
    layout = photograph.layout_of(port, section.get("layout"))
    dims = ((port.shape or [])[layout.index(letter)] for letter in "HW")
    # A source that fills in the preprocessing gives the graph its own way to resize.
    task["input"] = {
        "size": [dim if isinstance(dim, int) else job.options["sizes"].get(dim) for dim in dims],
        "resize": section.get("resize") or known.get("resize", "stretch"),
    }
    (job.out / FILE).write_text(json.dumps(task), encoding="utf-8")
    warnings = []
    if "classes" in known and (change := classes.difference(known["classes"], task["classes"])):
        warnings.append(f"`task.classes` disagrees with the checkpoint's own classes: {change}.")
    count = len(task["classes"] or ())
    summary = task["kind"] + (f" of {count} class{'es' * (count > 1)}" if count else "")
    return Result(summary, warnings=warnings, facts={"task": task})


def merged(known: Mapping[str, Any], given: Mapping[str, Any], fitting: Mapping[str, Any]) -> dict[str, Any]:
    task = {**known, **fitting, **given}
    if "kind" not in task:
        raise BuildError("say what the model does, in `task.kind`.", ("task",))
    is_same_decoder = task.get("decoder") == known.get("decoder")
    task["args"] = (known.get("args", {}) if is_same_decoder else {}) | given.get("args", {})
    decoder = task.get("decoder") or decode.DEFAULTS.get(task["kind"])
    if decoder is None:
        raise BuildError(f"{task['kind']} needs a `decoder`: yolo, or a function of your own.", ("task",))
    task = {"kind": None, "decoder": decoder} | DEFAULTS | task
    for key, mode in (("pad_color", "letterbox"), ("crop_ratio", "crop")):
        if key in given and task["resize"] != mode:
            raise BuildError(f"this applies only with `resize: {mode}`.", ("task", key))
    decode.check(task)
    return task

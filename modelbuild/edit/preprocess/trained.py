"""The model's side of `preprocess`, where a source learns it only as its step runs.

That step writes preprocess.json: `color`, and `mean` and `std` for values in 0..1. The steps that compute
with a section are wrapped, and get it completed.
"""

import json
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.check.tasks import options as task
from modelbuild.edit.preprocess.options import Preprocess

FILE = "preprocess.json"
OWN = "trained"
"""The option and the input that are added to a step."""


def completed(step: Step, source: str, name: str, overrides: Mapping[str, Any]) -> Step:
    """`step`, with the section of the input `name` completed by the step `source`, then by `overrides`."""
    function = f"{step.function.__module__}:{step.function.__qualname__}"
    return replace(
        step,
        function=run,
        options={**step.options, OWN: {"function": function, "input": name, "overrides": overrides}},
        inputs={**step.inputs, OWN: Output(source, (FILE, task.FILE))},
        modules=(*step.modules, step.function.__module__),
    )


def run(job: Job) -> Result:
    options, inputs = dict(job.options), dict(job.inputs)
    own = options.pop(OWN)
    known: dict[str, Any] = {}
    for file in sorted(inputs.pop(OWN).iterdir()):
        known |= json.loads(file.read_bytes())
    section = _complete(options["preprocess"][own["input"]], known | own["overrides"])
    options["preprocess"] = {**options["preprocess"], own["input"]: section}
    result = pkgutil.resolve_name(own["function"])(replace(job, options=options, inputs=inputs))
    return replace(result, facts=result.facts | {"preprocess": options["preprocess"]})


def _complete(section: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """`section` brings the feed to 0..1."""
    filled = {
        **section,
        "model": section["model"] | {"color": known["color"]},
        "mean": [section["mean"][0] + value for value in known["mean"]],
        "std": known["std"],
    }
    if "size" in section["feed"]:
        filled.setdefault("resize", known.get("resize"))
        if filled["resize"] == "letterbox":
            filled.setdefault("pad_color", known.get("pad_color"))
    return Preprocess.model_validate(filled).plain()

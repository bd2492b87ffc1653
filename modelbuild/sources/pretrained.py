"""What the sources share whose models describe themselves: their size, preprocessing, task and classes."""

import importlib.util
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.options import Many
from modelbuild.api.scalar import from_root
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Input, Job, Repository, Result, Step
from modelbuild.check.tasks.options import FILE as TASK
from modelbuild.edit.preprocess.trained import FILE as PREPROCESS
from modelbuild.sources.export import Export
from modelbuild.sources.torch import export

HUB_NAME = re.compile(r"(?:hf://|hf[-_]hub:|https://huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)/?(?:@(\S+))?")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
}
"""The build has fetched all that a library needs, and put it into the step's key."""


class Pretrained(Source):
    """The options of all three."""

    size: Annotated[Many[PositiveInt], Field(min_length=1, max_length=2)] | None = None
    """The input's height and width, or one number for both. By default, what it was trained at."""

    shorthand = "model"
    exports = True
    knows_task = True

    def _step(
        self,
        context: SourceContext,
        function: Callable[[Job], Result],
        inputs: dict[str, Input],
        tools: tuple[str, ...],
        **own: Any,
    ) -> Step:
        section = Export.model_validate(context.export or {})
        if len(section.inputs) > 1:
            raise BuildError("this model has one input, an image.", ("export", "inputs"))
        if section.inputs and self.size:
            raise BuildError("the source has a `size` too. Keep one of the two.", ("export", "inputs"))
        size = self.size and [self.size[0], self.size[-1]]
        for given in section.inputs.values():
            if len(given.shape) != 4:
                raise BuildError("write the shape as [batch, channels, height, width].", ("export", "inputs"))
            if all(isinstance(dim, int) for dim in given.shape[2:]):
                size = list(map(int, given.shape[2:]))
        options = section.model_dump(mode="json") | own
        options |= {"size": size, "sizes": dict(context.sizes), "image_input": self.image_input}
        step = export.step(options, inputs)
        return replace(step, function=function, tools=(*step.tools, *tools))


def folder_or_name(value: Any) -> Any:
    """A folder that is there becomes its path from the project's root, as ./PATH."""
    if not isinstance(value, str) or not value or "://" in value:
        return value
    folder = from_root(value, value)
    if os.path.isdir(folder):
        return folder if os.path.isabs(folder) else f"./{folder}"
    if value.startswith((".", "/", "~")):
        raise ValueError(f"there is no folder {folder}. A path is written from the recipe's own folder")
    return str(value)


def is_folder(model: str) -> bool:
    return model.startswith("./") or os.path.isabs(model)


def hub_model(name: str, key: Key) -> Repository:
    if not (match := HUB_NAME.fullmatch(name)):
        raise BuildError(
            f"{name} is neither a folder nor a name such as OWNER/NAME or OWNER/NAME@COMMIT.", key
        )
    return Repository(f"hf://{match[1]}", match[2] or "main", key)


def prepare(library: str, key: Key) -> None:
    """Call it before the library is imported. The process is the step's own."""
    if importlib.util.find_spec(library) is None:
        raise BuildError(
            f"this needs {library}, which is not installed. Run `pip install {library}` "
            "in the environment that modelbuild runs in.",
            key,
        )
    os.environ.update(OFFLINE)


@dataclass(frozen=True)
class Loaded:
    module: Any
    shape: list[int]
    """The input's channels, height and width."""
    outputs: list[str]
    mean: list[float]
    """For values in 0..1, as is `std`."""
    std: list[float]
    task: dict[str, Any] | None
    """With the keys of the section `task`."""
    color: str = "RGB"


def exported(job: Job, loaded: Loaded) -> Result:
    """Export and verify, and write what the model says of itself. The section `export` has the last word."""
    options = job.options
    if loaded.shape[0] not in (1, 3):
        raise BuildError(
            f"the model takes {loaded.shape[0]} channels, so its input is no photograph. Use `source.torch`.",
            ("source",),
        )
    inputs = options["inputs"] or {options["image_input"]: {"shape": [1, *loaded.shape], "dtype": "float32"}}
    filled = {**options, "inputs": inputs, "outputs": options["outputs"] or loaded.outputs}
    result = export.run(replace(job, options=filled), lambda *_: loaded.module.cpu().eval())
    color = "GRAY" if loaded.shape[0] == 1 else loaded.color
    trained = {"color": color, "mean": loaded.mean, "std": loaded.std}
    (job.out / PREPROCESS).write_text(json.dumps(trained), encoding="utf-8")
    if loaded.task:
        known = {key: value for key, value in loaded.task.items() if value not in (None, [])}
        (job.out / TASK).write_text(json.dumps(known), encoding="utf-8")
    # The libraries check sizes in Python, which is of no concern while sizes are fixed.
    is_static = all(isinstance(dim, int) for given in inputs.values() for dim in given["shape"])
    warnings = [text for text in result.warnings if not (is_static and text.startswith("tracing "))]
    return replace(result, warnings=warnings)


def cannot_load(library: str, error: Exception, key: Key) -> BuildError:
    said = " ".join(str(error).split())[:400]
    return BuildError(f"{library} cannot load this: {type(error).__name__}: {said}", key)

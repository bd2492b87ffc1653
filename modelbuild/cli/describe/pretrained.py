"""A first recipe for a model that describes itself. Nothing is downloaded, and no pickle is run."""

import json
import os
from pathlib import Path

import yaml

from modelbuild.cli.describe.draft import SCHEMA_LINE
from modelbuild.graph import file_kinds

REST = """\
## The size, the preprocessing, the task and the classes come from the model.
{source}

targets:
  onnx: {{}}
#   myriad: {{archive: true}}
#   tflite: {{precision: fp32}}

## Without samples, each artifact is verified on seeded noise.
# verify: {{samples: ['?']}}
# evaluate: {{data: '?'}}
"""


def recipe(model: str, folder: Path) -> str | None:
    """For a recipe in `folder`. None if `model` is none of Ultralytics, timm or transformers."""
    if not (source := _source(model, folder)):
        return None
    section = yaml.safe_dump({"source": source}, allow_unicode=True, width=1000).rstrip()
    if "ultralytics" in source:
        section = f"## Loading this checkpoint runs its pickle: use only files that you trust.\n{section}"
    return f"{SCHEMA_LINE}\n{REST.format(source=section)}"


def _source(model: str, folder: Path) -> dict[str, str] | None:
    if model.startswith("timm:"):
        return {"timm": model.removeprefix("timm:")}
    if model.startswith(("hf://", "https://huggingface.co/")):
        name = model.removeprefix("hf://").removeprefix("https://huggingface.co/").rstrip("/")
        return {"timm": name.removeprefix("timm/")} if name.startswith("timm/") else {"huggingface": name}
    path = Path(model)
    relative = Path(os.path.relpath(path, folder)).as_posix()
    if (path / "config.json").is_file():
        return {"timm" if _is_of_timm(path / "config.json") else "huggingface": relative}
    return {"ultralytics": relative} if file_kinds.identify(path) == file_kinds.ULTRALYTICS else None


def _is_of_timm(config: Path) -> bool:
    try:
        return "pretrained_cfg" in json.loads(config.read_bytes())
    except ValueError:  # the build says what is wrong with it
        return False

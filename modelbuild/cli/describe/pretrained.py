"""A first recipe for a model that describes itself. Nothing is downloaded, and no pickle is run."""

import json
import os
import zipfile
from pathlib import Path

import yaml

from modelbuild.cli.describe.draft import SCHEMA_LINE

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
    return {"ultralytics": relative} if _is_of_ultralytics(path) else None


def _is_of_timm(config: Path) -> bool:
    try:
        return "pretrained_cfg" in json.loads(config.read_bytes())
    except ValueError:  # the build says what is wrong with it
        return False


def _is_of_ultralytics(path: Path) -> bool:
    """Its pickle names the library's classes."""
    try:
        with zipfile.ZipFile(path) as archive:
            pickles = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            return any(b"ultralytics.nn." in archive.read(name) for name in pickles)
    except (OSError, zipfile.BadZipFile):
        return False

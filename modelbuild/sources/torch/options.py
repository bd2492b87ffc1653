"""The sections `source.torch`, `source.hub` and `export`."""

import os
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from modelbuild.api.errors import Key
from modelbuild.api.options import Dim, Function, Location, Many, Options, Plain, ProjectPath
from modelbuild.api.scalar import from_root
from modelbuild.api.step import Repository

GITHUB = re.compile(r"[\w.-]+/[\w.-]+(:.+)?")


class Module(Options):
    """What the two ways to get an nn.Module share."""

    args: dict[str, Plain] = {}
    """Keyword arguments for the function that makes the model."""
    files: dict[str, Location] = {}
    """More keyword arguments, each given the local path of a file."""
    weights: Location | None = None
    """A state dict, or a checkpoint that holds one, as .safetensors or from torch.save. Loaded strictly."""
    depends: Many[ProjectPath] = []
    """Globs of other files that the code reads through native code, which a build cannot see."""


class TorchSource(Module):
    """A function of the project or of an installed package that returns an nn.Module."""

    factory: Function
    """FILE:CALLABLE or MODULE:CALLABLE."""
    untrained: str | None = None
    """A warning that every build prints for as long as `weights` is not given."""


def _repository(value: Any) -> Any:
    if not isinstance(value, str) or "://" in value:
        return value
    folder = from_root(value, value)
    if os.path.isdir(folder):
        return folder if os.path.isabs(folder) else f"./{folder}"
    if value.startswith(".") or not GITHUB.fullmatch(value):
        raise ValueError(f"there is no folder {folder}. Give a folder, OWNER/NAME:BRANCH or a git URL")
    return str(value)


class HubSource(Module):
    """An entry point of a torch.hub repository."""

    repo: Annotated[str, BeforeValidator(_repository)]
    """OWNER/NAME[:REF] on GitHub, a git URL with an optional #REF, or a folder that has a hubconf.py."""
    model: str
    """The function in hubconf.py."""

    def repository(self, key: Key) -> Repository | None:
        """None for a folder."""
        if "://" in self.repo:
            url, _, ref = self.repo.partition("#")
            return Repository(url, ref or "HEAD", key)
        if self.repo.startswith("./") or os.path.isabs(self.repo):
            return None
        name, _, ref = self.repo.partition(":")
        return Repository(f"https://github.com/{name}", ref or "HEAD", key)


class ExportInput(Options):
    """One argument of `forward`."""

    shape: list[Dim]
    """A name in place of a number is a dynamic dimension."""
    dtype: Literal["float32", "float16", "float64", "uint8", "int8", "int32", "int64", "bool"] = "float32"
    """The type of a value."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_shape(cls, data: Any) -> Any:
        if isinstance(data, list):
            raise ValueError("write the sizes as {shape: [...]}")
        return data


class Export(Options):
    """How a torch or hub source becomes ONNX. The module is put in eval mode, and all seeds are fixed."""

    opset: Annotated[int, Field(ge=7)] | None = None
    """The opset of the file. By default 17, or the exporter's own if it needs a later one."""
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    """Which of torch's two exporters to use."""
    inputs: Annotated[dict[str, ExportInput], Field(min_length=1)]
    """By name. They are passed in order, or by keyword if all are names of `forward`'s parameters."""
    outputs: Many[str] = []
    """A name for each tensor that `forward` returns. By default `output`, numbered if there are several."""

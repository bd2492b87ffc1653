"""The sources `torch` and `hub`."""

import os
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.options import Function, Location, Many, Plain, ProjectPath
from modelbuild.api.scalar import from_root
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Files, Input, Repository, Step
from modelbuild.sources.export import Export
from modelbuild.sources.torch import export

GITHUB = re.compile(r"[\w.-]+/[\w.-]+(:.+)?")


class Module(Source):
    """What the two ways to get an nn.Module share."""

    args: dict[str, Plain] = {}
    """Keyword arguments for the function that makes the model."""
    files: dict[str, Location] = {}
    """More keyword arguments, each given the local path of a file."""
    weights: Location | None = None
    """A state dict, or a checkpoint that holds one, as .safetensors or from torch.save. Loaded strictly."""
    weights_key: str | None = None
    """Which of several sets of weights in a checkpoint, by its place and prefix, such as `state_dict.ema`."""
    depends: Many[ProjectPath] = []
    """Globs of other files that the code reads through native code, which a build cannot see."""

    exports = True

    def _step(
        self, context: SourceContext, options: dict[str, Any], inputs: dict[str, Input] | None = None
    ) -> Step:
        """`options` and `inputs` say how to make the module."""
        if context.export is None:
            raise BuildError("a torch model needs `export: {inputs: {NAME: {shape: [...]}}}`.", ("source",))
        key, inputs = ("source", options["kind"]), dict(inputs or {})
        inputs |= {f"files.{name}": file.input((*key, "files", name)) for name, file in self.files.items()}
        if self.weights:
            inputs["weights"] = self.weights.input((*key, "weights"))
        if self.depends:
            inputs["depends"] = Files(tuple(self.depends), (*key, "depends"))
        options |= {"factory_args": self.args, "files": list(self.files), "weights_key": self.weights_key}
        return export.step(options | Export.model_validate(context.export).model_dump(mode="json"), inputs)


class TorchSource(Module):
    """A function of the project or of an installed package that returns an nn.Module."""

    factory: Function
    """FILE:CALLABLE or MODULE:CALLABLE."""
    untrained: str | None = None
    """A warning that every build prints for as long as `weights` is not given."""

    def step(self, context: SourceContext) -> Step:
        return self._step(context, {"kind": "torch", "factory": self.factory, "folder": None})

    def warnings(self) -> list[str]:
        return [" ".join(self.untrained.split())] if self.untrained and not self.weights else []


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

    def step(self, context: SourceContext) -> Step:
        repository = self.repository(("source", "hub", "repo"))
        options = {
            "kind": "hub",
            "factory": f"hubconf.py:{self.model}",
            "folder": None if repository else self.repo,
        }
        return self._step(context, options, {"repository": repository} if repository else {})

    def repository(self, key: Key) -> Repository | None:
        """None for a folder."""
        if "://" in self.repo:
            url, _, ref = self.repo.partition("#")
            return Repository(url, ref or "HEAD", key)
        if self.repo.startswith("./") or os.path.isabs(self.repo):
            return None
        name, _, ref = self.repo.partition(":")
        return Repository(f"https://github.com/{name}", ref or "HEAD", key)

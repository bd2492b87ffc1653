"""Calling the function that makes the module: seeded, and with its downloads sent through the store."""

import importlib.util
import os
import random
import shutil
import urllib.request
from pathlib import Path
from types import ModuleType
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np
from modelbuild.api.step import Job
from modelbuild.engine import archives
from modelbuild.engine.addresses import redacted
from modelbuild.engine.project_code.session import Loader
from modelbuild.engine.store import digests
from modelbuild.sources.torch import checkpoint


def make(job: Job, load: Loader, notes: list[str]) -> Any:
    """The module, on the CPU and in eval mode, with its weights. `notes` gains which those are."""
    import torch

    options = job.options
    key = ("source", options["kind"])
    _divert_downloads(job)
    _load_on_the_cpu()
    root = _hub_folder(job)
    seed()
    paths = {name: str(job.inputs[f"files.{name}"]) for name in options["files"]}
    try:
        function = load(options["factory"], root)
        if root:
            _check_dependencies(load.module)
        module = function(**options["factory_args"] | paths)
        if not isinstance(module, torch.nn.Module):
            raise BuildError(f"the function returned {type(module).__name__}, not an nn.Module.")
    except BuildError as error:
        raise BuildError(str(error), (*key, "model" if root else "factory")) from None
    if isinstance(module, torch.nn.DataParallel):
        module = module.module
    if "weights" in job.inputs:
        try:
            notes += checkpoint.load(module, job.inputs["weights"], options["weights_key"])
        except BuildError as error:
            raise BuildError(str(error), (*key, "weights")) from None
    module.cpu().eval()
    return module


def seed() -> None:
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def _hub_folder(job: Job) -> Path | None:
    if "repository" in job.inputs:
        archives.unpack(job.inputs["repository"], job.scratch / "repository")
        return job.scratch / "repository"
    return job.project / job.options["folder"] if job.options["folder"] else None


def _check_dependencies(hubconf: ModuleType | None) -> None:
    needed = getattr(hubconf, "dependencies", None) or ()
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise BuildError(f"hubconf.py lists dependencies that are not installed: {listed(missing)}.")


def _load_on_the_cpu() -> None:
    """For code that loads a checkpoint from a GPU with no `map_location`, as NVIDIA's hubconf.py does."""
    import torch

    # Torch's own ways to restore a storage come at 10 and after.
    torch.serialization.register_package(0, _no_tag, _as_read)


def _no_tag(storage: Any) -> None:
    return None


def _as_read(storage: Any, location: str) -> Any:
    return storage


def _divert_downloads(job: Job) -> None:
    """The process is this step's own. With an empty torch home, every download is asked for, and so seen."""
    import torch

    def download(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
        path = job.download(url)
        if hash_prefix and not (digest := digests.of_file(str(path))).startswith(hash_prefix):
            raise BuildError(f"{redacted(url)} has the SHA-256 {digest}, and the code expects {hash_prefix}.")
        shutil.copyfile(path, dst)

    def retrieve(url: str, filename: str | None = None, *_: Any, **__: Any) -> tuple[str, None]:
        path = job.download(url)
        return str(shutil.copyfile(path, filename) if filename else path), None

    os.environ["TORCH_HOME"] = str(job.scratch / "torch")
    torch.hub.download_url_to_file = download
    urllib.request.urlretrieve = retrieve  # type: ignore[assignment]

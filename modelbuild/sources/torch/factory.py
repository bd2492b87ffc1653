"""Calling the function that makes the module: seeded, and with its downloads sent through the store."""

import os
import random
import shutil
import urllib.request
from typing import Any

from modelbuild import archives
from modelbuild.errors import BuildError
from modelbuild.lazy import np
from modelbuild.project_code.session import Loader
from modelbuild.sources.torch import checkpoint
from modelbuild.step import Job


def make(job: Job, load: Loader) -> Any:
    """The module, on the CPU and in eval mode, with its weights."""
    import torch

    options = job.options
    key = ("source", options["kind"])
    _divert_downloads(job)
    root = None
    if "repository" in job.inputs:
        archives.unpack(job.inputs["repository"], root := job.scratch / "repository")
    elif options["folder"]:
        root = job.project / options["folder"]
    seed()
    paths = {name: str(job.inputs[f"files.{name}"]) for name in options["files"]}
    try:
        module = load(options["factory"], root)(**options["args"], **paths)
    except BuildError as error:
        raise BuildError(str(error), (*key, "factory", "model")) from None
    if not isinstance(module, torch.nn.Module):
        raise BuildError(
            f"the function returned {type(module).__name__}, not an nn.Module.", (*key, "factory")
        )
    if isinstance(module, torch.nn.DataParallel):
        module = module.module
    if "weights" in job.inputs:
        try:
            checkpoint.load(module, job.inputs["weights"])
        except BuildError as error:
            raise BuildError(str(error), (*key, "weights")) from None
    module.cpu().eval()
    return module


def seed() -> None:
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def _divert_downloads(job: Job) -> None:
    """The process is this step's own. With an empty torch home, each download is asked for, and so is seen."""
    import torch

    def download(url: str, dst: str, *_: Any, **__: Any) -> None:
        shutil.copyfile(job.download(url), dst)

    def retrieve(url: str, filename: str | None = None, *_: Any, **__: Any) -> tuple[str, None]:
        path = job.download(url)
        return str(shutil.copyfile(path, filename) if filename else path), None

    os.environ["TORCH_HOME"] = str(job.scratch / "torch")
    torch.hub.download_url_to_file = download
    urllib.request.urlretrieve = retrieve  # type: ignore[assignment]

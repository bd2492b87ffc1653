"""An ONNX file as a source: alone, with side files, or in an archive such as the Model Zoo's."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from pathlib import Path

from modelbuild import archives
from modelbuild.errors import BuildError, listed
from modelbuild.graph import files
from modelbuild.lazy import onnx
from modelbuild.options import Download
from modelbuild.sources import source, zoo
from modelbuild.step import Job, Result, Step, Url

KEY = ("source", "onnx")


def step(location: Download) -> Step:
    file = location.input(KEY)
    # Side files and test data lie beside the member, so the step takes the whole archive.
    whole = replace(file, member=None) if isinstance(file, Url) else file
    options = {"member": location.member, "folder": posixpath.dirname(location.url.partition("?")[0])}
    return Step("source", run, KEY, options, {"file": whole}, ("numpy", "onnx", "onnxruntime"))


def run(job: Job) -> Result:
    file = job.inputs["file"]
    if job.options["member"] or (file.suffix != ".onnx" and archives.is_archive(file)):
        return _from_archive(job, file)
    if file.is_dir():
        raise BuildError("this is a folder. Name the .onnx file in it.")
    model = files.load_structure(file)
    side_files = sorted(set(map(files.side_file_name, files.external_tensors(model))))
    if not side_files:
        (job.out / files.MODEL).symlink_to(file)
        return source.result(model)
    (job.scratch / file.name).symlink_to(file)
    for name in side_files:
        (job.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (job.scratch / name).symlink_to(job.download(posixpath.join(job.options["folder"], name)))
    return _keep(files.load(job.scratch / file.name), job)


def _from_archive(job: Job, archive: Path) -> Result:
    if job.options["member"]:
        file = archives.member(archive, job.options["member"], job.scratch)
    else:
        names = archives.unpack(archive, job.scratch)
        # macOS adds a hidden ._NAME beside each file.
        models = [name for name in names if name.endswith(".onnx") and not Path(name).name.startswith(".")]
        if len(models) != 1:
            raise BuildError(
                f"{archive.name} holds {len(models)} ONNX files. Pick one with `member`: {listed(models or names)}."
            )
        file = job.scratch / models[0]
    model = files.load(file)
    return zoo.verified(_keep(model, job), model, file.parent, job)


def _keep(model: onnx.ModelProto, job: Job) -> Result:
    files.save(model, job.out)
    return source.result(model)

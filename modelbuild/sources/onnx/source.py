"""An ONNX file as a source: alone, with side files, or in an archive such as the Model Zoo's."""

from __future__ import annotations

import posixpath
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, Unsupported, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.model import Model
from modelbuild.api.options import Download
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step, Url
from modelbuild.engine import archives
from modelbuild.graph import file_kinds, files, side_files
from modelbuild.graph.model import OnnxModel
from modelbuild.sources.onnx import handwritten, zoo
from modelbuild.sources.onnx.summary import summary

KEY = ("source", "onnx")
TEXT_SUFFIXES = (".onnxtxt", ".onnxtext", ".txt")


class ZooArchive(Model):
    suffixes = (".tar.gz",)

    def describe(self) -> Description:
        with tempfile.TemporaryDirectory() as folder:
            models = _models(archives.unpack(self.path, Path(folder)))
            if len(models) != 1:
                found = f"{self.path.name} holds {len(models)} ONNX files"
                raise BuildError(f"{found}. Unpack it, and name the one to read.")
            return OnnxModel(Path(folder, models[0])).describe()

    def files(self) -> dict[str, Path]:
        raise Unsupported(f"unpack {self.path.name}, and view the model in it.")


class OnnxSource(Download, Source):
    """An ONNX file, or a Model Zoo archive. A name that ends in .onnxtxt or .txt is read as `onnx_text`."""

    formats = (OnnxModel, ZooArchive)
    shorthand = "url"

    def step(self, context: SourceContext) -> Step:
        if self.url.endswith(TEXT_SUFFIXES):
            return handwritten.text_step(self, KEY)
        file = self.input(KEY)
        # Side files and test data lie beside the member, so the step takes the whole archive.
        whole = replace(file, member=None) if isinstance(file, Url) else file
        options = {"member": self.member, "folder": posixpath.dirname(self.url.partition("?")[0])}
        return Step("source", run, KEY, options, {"file": whole}, ("numpy", "onnx", "onnxruntime"))


def run(job: Job) -> Result:
    file = job.inputs["file"]
    if not job.options["member"] and zipfile.is_zipfile(file) and file_kinds.identify(file):
        raise files.not_a_model(file, "an ONNX model")
    if job.options["member"] or (file.suffix != ".onnx" and archives.is_archive(file)):
        return _from_archive(job, file)
    if file.is_dir():
        raise BuildError("this is a folder. Name the .onnx file in it.")
    model = files.load_outline(file)
    if not any(files.external_tensors(model)):
        (job.out / files.MODEL).symlink_to(file)
        return summary(model)

    def fetch(name: str) -> Path:
        return job.download(posixpath.join(job.options["folder"], name))

    return _keep(files.load(side_files.gather(file, fetch, job.scratch)), job)


def _from_archive(job: Job, archive: Path) -> Result:
    if job.options["member"]:
        file = archives.member(archive, job.options["member"], job.scratch)
        if file.is_dir():
            raise BuildError("this is a folder. Name the .onnx file in it.", (*KEY, "member"))
    else:
        file = job.scratch / _only_model(archives.unpack(archive, job.scratch), archive)
    model = files.load(file)
    return zoo.verified(_keep(model, job), model, file.parent, job)


def _models(names: list[str]) -> list[str]:
    # macOS adds a hidden ._NAME beside each file.
    return [name for name in names if name.endswith(".onnx") and not Path(name).name.startswith(".")]


def _only_model(names: list[str], archive: Path) -> str:
    models = _models(names)
    if len(models) != 1:
        found = f"{archive.name} holds {len(models)} ONNX files"
        raise BuildError(f"{found}. Pick one with `member`: {listed(models or names)}.")
    return models[0]


def _keep(model: onnx.ModelProto, job: Job) -> Result:
    files.save(model, job.out)
    return summary(model)

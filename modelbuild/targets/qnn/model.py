"""An ONNX file that loads a QNN context binary, which QNN's x86 library emulates."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError
from modelbuild.api.model import Model, Tensors
from modelbuild.engine.toolchains.serve import Server
from modelbuild.graph import describe, files

TOOLCHAIN = "qnn"
SOC_KEY = "modelbuild.soc_model"


class QnnModel(Model):
    suffixes = (".qnn.onnx",)
    runtime = "QNN's x86 library"
    verified = "emulated"
    toolchains = (TOOLCHAIN,)

    def describe(self) -> Description:
        return replace(describe.describe(self.path), kind="qnn")

    def run(self, inputs: Tensors) -> Tensors:
        return self._server(inputs)

    @cached_property
    def _server(self) -> Server:
        wrapper = files.load_outline(self.path)
        attributes = [each for node in wrapper.graph.node for each in node.attribute]
        is_embedded = any(each.name == "embed_mode" and each.i for each in attributes)
        binaries = {
            Path(each.s.decode()).name
            for each in attributes
            if not is_embedded and each.name == "ep_cache_context" and each.s
        }
        soc = next((entry.value for entry in wrapper.metadata_props if entry.key == SOC_KEY), None)
        # onnxruntime refuses a binary behind a link, as those in the store are.
        with tempfile.TemporaryDirectory() as folder:
            for name in (self.path.name, *binaries):
                if not self.path.with_name(name).is_file():
                    raise BuildError(f"{self.path.name} loads {name}, which is not beside it.")
                shutil.copyfile(self.path.with_name(name), Path(folder, name))
            return Server(TOOLCHAIN, "emulate", {"model": Path(folder, self.path.name), "soc": soc})

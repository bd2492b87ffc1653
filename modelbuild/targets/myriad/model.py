"""A blob, a superblob or an NN Archive. It runs in the emulator; a superblob, with its default shaves."""

from __future__ import annotations

import lzma
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from modelbuild.api.description import Description, elements
from modelbuild.api.errors import BuildError, Unsupported
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.trace import Trace
from modelbuild.graph import files
from modelbuild.targets.myriad import superblob
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.emulator.errors import Damaged

if TYPE_CHECKING:
    from modelbuild.targets.myriad.emulator.machine import Emulator

MOST_BYTES = 2**30
"""Of a blob: twice the memory of a Myriad X."""


class BlobModel(Model):
    suffixes = (".blob", ".superblob", ".tar.xz")
    runtime = "modelbuild's emulator"
    verified = "emulated"
    keeps_rank = False

    def describe(self) -> Description:
        from modelbuild.targets.myriad.emulator import dataflow

        blob, (name, _) = self.blob, self._content
        kind = "archive" if self._is_archive else "superblob" if superblob.is_named(name) else "blob"
        facts = ({"member": name} if self._is_archive else {}) | blob.facts
        try:
            with self._named():
                nodes = dataflow.nodes(blob)
        except Unsupported:
            return Description(kind, self.inputs, self.outputs, facts)
        constants = {each.name: each for node in nodes for each in node.inputs if each.constant}
        parameters = elements(constants.values())
        return Description(kind, self.inputs, self.outputs, facts, nodes, parameters, records_shapes=False)

    def files(self) -> dict[str, Path]:
        raise Unsupported("Netron cannot read a blob. Build with `keep_ir: true`, and view NAME.myriad.xml.")

    def run(self, inputs: Tensors) -> Tensors:
        with self._named():
            return self._emulator.run(inputs)

    def trace(self, inputs: Tensors) -> Trace:
        from modelbuild.targets.myriad.emulator import dataflow

        with self._named():
            return dataflow.trace(self._emulator, inputs)

    @cached_property
    def inputs(self) -> Sequence[Port]:
        return [each.port for each in self.blob.inputs]

    @cached_property
    def outputs(self) -> Sequence[Port]:
        """One whose size varies has its largest."""
        return [each.port for each in self.blob.outputs]

    @cached_property
    def blob(self) -> reader.Blob:
        name, data = self._content
        if data[:256].isascii() and b"\0" not in data[:256]:
            raise files.not_a_model(self.path, "a blob")
        with self._named():
            return reader.read(superblob.base(data) if superblob.is_named(name) else data)

    @cached_property
    def _emulator(self) -> Emulator:
        from modelbuild.targets.myriad.emulator.machine import Emulator

        return Emulator(self.blob)

    @property
    def _is_archive(self) -> bool:
        return self.path.suffix.lower() == ".xz"

    @cached_property
    def _content(self) -> tuple[str, bytes]:
        """The name and the bytes of the blob or superblob."""
        if not self._is_archive:
            self._limit(self.path.stat().st_size)
            return self.path.name, self.path.read_bytes()
        try:
            with tarfile.open(self.path) as archive:
                for member in archive:
                    self._limit(member.offset_data + member.size)
                    if (
                        member.isfile()
                        and member.name.endswith("blob")
                        and (file := archive.extractfile(member))
                    ):
                        return member.name, file.read()
        except (tarfile.TarError, lzma.LZMAError, EOFError):
            raise files.not_a_model(self.path, "an NN Archive") from None
        raise BuildError(f"{self.path.name} holds no blob and no superblob.")

    def _limit(self, size: int) -> None:
        if size > MOST_BYTES:
            raise BuildError(f"{self.path.name} holds more than {MOST_BYTES:,} bytes, which no blob does.")

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Begin an error about the blob with the file's name."""
        try:
            yield
        except (Damaged, Unsupported) as error:
            if not str(error).startswith(self.path.name):
                error.args = (f"{self.path.name}: {error}",)
            raise

"""A blob, a superblob or an NN Archive, from the blob's header."""

import lzma
import tarfile
from dataclasses import replace
from pathlib import Path

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, Unsupported
from modelbuild.api.model import Model, Tensors
from modelbuild.graph import files
from modelbuild.targets.myriad import blob, superblob

MOST_BYTES = 2**30
"""Of a blob in an archive: twice the memory of a Myriad X."""
_SHORTEST = 17 * 8


class BlobModel(Model):
    suffixes = (".blob", ".superblob", ".rvc2.tar.xz")
    keeps_rank = False

    def describe(self) -> Description:
        return (
            _describe_archive(self.path) if self.path.suffix.lower() == ".xz" else _describe_file(self.path)
        )

    def files(self) -> dict[str, Path]:
        raise Unsupported("Netron cannot read a blob. Build with `keep_ir: true`, and view NAME.myriad.xml.")

    def run(self, inputs: Tensors) -> Tensors:
        raise Unsupported(
            "A blob runs only on a device: build with `keep_ir: true`, and give NAME.myriad.xml."
        )


def _describe_file(path: Path) -> Description:
    data = path.read_bytes()
    try:
        return _describe(path.name, data)
    except BuildError as error:
        is_text = data[:256].isascii() and b"\0" not in data[:256]
        raise (
            files.not_a_model(path, "a blob") if is_text else BuildError(f"{path.name}: {error}")
        ) from None


def _describe_archive(path: Path) -> Description:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.size > MOST_BYTES:
                    raise BuildError(f"{path.name} holds a file of more than {MOST_BYTES:,} bytes.")
                if member.isfile() and member.name.endswith("blob") and (file := archive.extractfile(member)):
                    found = _describe(member.name, file.read())
                    return replace(found, kind="archive", facts={"member": member.name, **found.facts})
    except (tarfile.TarError, lzma.LZMAError, EOFError):
        raise files.not_a_model(path, "an NN Archive") from None
    raise BuildError(f"{path.name} holds no blob and no superblob.")


def _describe(name: str, data: bytes) -> Description:
    """A superblob is described by its base."""
    is_super = name.lower().endswith(".superblob") and len(data) >= _SHORTEST
    header = blob.read(superblob.base(data) if is_super else data)
    facts = {key: value for key, value in vars(header).items() if key not in ("inputs", "outputs")}
    return Description("superblob" if is_super else "blob", header.inputs, header.outputs, facts)

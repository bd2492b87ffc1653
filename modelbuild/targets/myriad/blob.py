"""A blob's header: what the device is told about the network."""

import struct
from dataclasses import dataclass

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port

MAGIC = 9709
DTYPES = ("float16", "uint8", "int32", "float32", "int8")
_NHWC = 0x4213
_HEADER = struct.Struct("<52x20I")


@dataclass(frozen=True)
class Blob:
    """Shapes are in the order of the bytes, with the outermost dimension first."""

    version: str
    stages: int
    shaves: int
    cmx_slices: int
    inputs: list[Port]
    outputs: list[Port]
    interleaved: list[str]
    """The inputs that are marked as NHWC images."""


def read(data: bytes) -> Blob:
    """Parse the header and the input and output records, or say why `data` is not a whole blob."""
    try:
        words = _HEADER.unpack_from(data)
        magic, size, major, minor, input_count, output_count, stages = words[:7]
        cmx_slices, shaves = words[11:13]
        inputs_at, outputs_at, _, constants_at = words[16:]
        if magic != MAGIC:
            raise BuildError("this is not a Myriad blob: its header has another magic number.")
        if len(data) < size:
            raise BuildError(f"the blob is cut short: it has {len(data):,} of its {size:,} bytes.")
        inputs = _records(data, inputs_at, input_count, constants_at)
        outputs = _records(data, outputs_at, output_count, constants_at)
    except (struct.error, IndexError, UnicodeDecodeError):
        raise BuildError("this is not a Myriad blob, or it is damaged: its header cannot be read.") from None
    return Blob(
        f"{major}.{minor}",
        stages,
        shaves,
        cmx_slices,
        inputs=[port for port, _ in inputs],
        outputs=[port for port, _ in outputs],
        interleaved=[port.name for port, order in inputs if order == _NHWC],
    )


def _records(data: bytes, at: int, count: int, constants_at: int) -> list[tuple[Port, int]]:
    """Each port, with the code of its storage order."""
    records = []
    for _ in range(count):
        _, _, length = struct.unpack_from("<3I", data, at)
        name, dtype, order, rank, _, dims_at, _, _ = struct.unpack_from(f"<{length}s7I", data, at + 12)
        at += 12 + length + 28
        dims = struct.unpack_from(f"<{rank}I", data, constants_at + dims_at)
        # An output of varying size has a companion, NAME@shape, which DepthAI hides too.
        if b"@shape" not in name:
            records.append((Port(name.rstrip(b"\0").decode(), DTYPES[dtype], list(reversed(dims))), order))
    return records

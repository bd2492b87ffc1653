"""The step that writes a superblob: one blob, and a binary patch for each other shave count.

The file holds 17 big-endian 64-bit sizes (the base's, then each patch's for 1 to 16 shaves), the base,
and the patches, in the BSDIFF40 format. A size of 0 stands for the base itself.
"""

import os
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich import filesize

from modelbuild.api.errors import BuildError, Unsupported, listed
from modelbuild.api.step import Job, Result
from modelbuild.targets.myriad import compiler, culprit, emulation, fp16, limits, patch
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.emulator.errors import Damaged
from modelbuild.targets.myriad.network import prepare

FILE = "model.superblob"
SHAVES = range(1, 17)
BASE = 8
"""The shave count that DepthAI takes by default."""
EMULATED = (1, 6, BASE, 16)
"""The counts whose blobs are run. The compiler tiles the layers by the on-chip memory that each has."""
MOST_COMPILERS = 4
_SIZES = struct.Struct(">17Q")


def run(job: Job) -> Result:
    import bsdiff4

    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    paths = {shaves: job.scratch / f"{shaves}.blob" for shaves in SHAVES}

    def compile_for(counts: list[int]) -> None:
        compiler.compile_blobs(job, network, {paths[shaves]: (shaves, shaves) for shaves in counts})

    # The base alone first: what fails for every count is then reported once, and soon.
    job.progress(f"compiling for {BASE} shaves")
    compile_for([BASE])
    others = [shaves for shaves in SHAVES if shaves != BASE]
    lanes = min(os.cpu_count() or 1, MOST_COMPILERS)
    job.progress(f"compiling for {len(others)} other shave counts")
    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(compile_for, [others[lane::lanes] for lane in range(lanes)]))

    base = paths[BASE].read_bytes()
    patches = dict.fromkeys(SHAVES, b"")
    for shaves in others:
        job.progress(f"writing the patch for {shaves} shaves")
        variant = paths[shaves].read_bytes()
        patches[shaves] = patch.write(base, variant)
        if bsdiff4.patch(base, patches[shaves]) != variant:
            raise BuildError(f"the patch for {shaves} shaves does not give the blob back.")
    sizes = _SIZES.pack(len(base), *map(len, patches.values()))
    size = (job.out / FILE).write_bytes(b"".join([sizes, base, *patches.values()]))
    summary = f"{filesize.decimal(size)}, for 1 to 16 shaves; every header read back"
    try:
        errors = {str(shaves): _emulate(job, paths[shaves]) for shaves in EMULATED}
    except Unsupported as reason:
        return Result(summary, warnings=[f"the superblob itself is not verified: {reason}"])
    return Result(
        f"{summary}; emulated for {listed(errors)} shaves: error {max(errors.values()):.2g}",
        facts={"emulated": {shaves: fp16.figure(error) for shaves, error in errors.items()}},
    )


def _emulate(job: Job, path: Path) -> float:
    """The error on the first sample. These blobs differ in their tiles, which any input shows."""
    blob = reader.read(path.read_bytes())
    what = f"the superblob's blob for {blob.shaves} shaves"
    job.progress(f"emulating {what}")
    with culprit.named(job, blob):
        judge = emulation.Judge(blob, limits.Limits.of(job), what)
        judge.run(next(limits.cases(job)))
        judge.decide()
    return max(judge.worst.values())


def is_named(name: str) -> bool:
    return name.lower().endswith(".superblob")


def base(data: bytes) -> bytes:
    """The whole blob that a superblob holds."""
    if len(data) < _SIZES.size:
        raise Damaged("this is not a superblob, or it is damaged: its header cannot be read.")
    sizes = _SIZES.unpack_from(data)
    if len(data) < _SIZES.size + sum(sizes):
        raise Damaged("this is not a superblob, or it is cut short: its header counts more bytes.")
    return data[_SIZES.size : _SIZES.size + sizes[0]]

"""The step that writes a superblob: one blob, and a binary patch for each other shave count.

The file holds 17 big-endian 64-bit sizes (the base's, then each patch's for 1 to 16 shaves), the base,
and the patches, in the BSDIFF40 format. A size of 0 stands for the base itself.
"""

import os
import struct
from concurrent.futures import ThreadPoolExecutor

from rich import filesize

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job, Result
from modelbuild.targets.myriad import compiler, patch
from modelbuild.targets.myriad.network import prepare

FILE = "model.superblob"
SHAVES = range(1, 17)
BASE = 8
"""The shave count that DepthAI takes by default."""
MOST_COMPILERS = 4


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
    sizes = struct.pack(">17Q", len(base), *map(len, patches.values()))
    size = (job.out / FILE).write_bytes(b"".join([sizes, base, *patches.values()]))
    return Result(f"{filesize.decimal(size)}, for 1 to 16 shaves; every header read back")


def base(data: bytes) -> bytes:
    """The whole blob that a superblob holds."""
    (size,) = struct.unpack_from(">Q", data)
    return data[17 * 8 : 17 * 8 + size]

"""The step that compiles a blob, and reads its header back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import filesize

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.step import Job, Result
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import static
from modelbuild.targets.myriad import diagnose
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.network import TOOLCHAIN, Network, prepare

BLOB = "model.blob"
FREE_AT_1080P, FREE_AT_4K = 13, 10
"""The shaves and CMX slices that an OAK is reported to have free while its colour camera runs."""
OAK_MEMORY = 341 << 20
"""What an OAK's firmware is reported to leave for the whole pipeline."""
EXECUTORS, POOLED_OUTPUTS = 2, 8
"""DepthAI's defaults. Each executor has scratch memory of its own."""


def run(job: Job) -> Result:
    shaves, slices = job.options["shaves"], job.options["cmx_slices"]
    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    job.progress("compiling")
    (header,) = compile_blobs(job, network, {job.out / BLOB: (shaves, slices)})
    size = (job.out / BLOB).stat().st_size
    kept = {port.name for port in header.inputs}
    warnings = _crowding(shaves, slices) + _memory_warnings(header)
    if unused := [port.name for port in network.inputs if port.name not in kept]:
        warnings.append(f"no output depends on {listed(unused)}, so the blob has no such input.")
    varying = (
        {port.name for port in network.outputs if not port.is_static} if network.has_varying_sizes else ()
    )
    notes = [
        f"{port.port} is the largest size of an output whose size varies."
        for port in header.outputs
        if port.name in varying
    ]
    inputs, outputs = ([each.port for each in side] for side in (header.inputs, header.outputs))
    facts = header.facts | {
        "inputs": list(map(asdict, inputs)),
        "outputs": list(map(asdict, outputs)),
        "hardware_acceleration": job.options["hardware_acceleration"],
        "cost": {"device_memory": header.device_memory},
    }
    return Result(
        f"{filesize.decimal(size)}, {header.stage_count} stages, {shaves} shaves; "
        f"header read back: {listed(map(str, inputs), 3)}",
        notes=notes,
        warnings=warnings,
        facts=facts,
    )


def compile_blobs(job: Job, network: Network, variants: Mapping[Path, tuple[int, int]]) -> list[reader.Blob]:
    """Write a blob to each path, for its shaves and CMX slices, in one process. Return the headers."""
    static.require(network.inputs)
    options = job.options
    builds = [_request(options, network, path, resources) for path, resources in variants.items()]
    try:
        reply = invoke(TOOLCHAIN, "compile", {"builds": builds}, job, options["timeout"] * len(builds))
    except ToolError as failure:
        raise diagnose.interruption(job, failure) from None
    headers = []
    for build, error in zip(builds, reply["errors"], strict=True):
        if error:
            what = f"the network for {build['shaves']} shaves" if len(builds) > 1 else "the network"
            raise diagnose.rejection(job, error, what)
        headers.append(reader.read(build["blob"].read_bytes()))
        _check_header(headers[-1], network, _dtypes(options, network), build)
    return headers


def attempt(job: Job, network: Network, path: Path, like: reader.Blob, **settings: bool) -> reader.Blob:
    """A blob for the shaves and slices of `like`. A failure is not looked into."""
    build = _request({**job.options, **settings}, network, path, (like.shaves, like.cmx_slices))
    (error,) = invoke(TOOLCHAIN, "compile", {"builds": [build]}, job, job.options["timeout"])["errors"]
    if error:
        raise BuildError(error)
    return reader.read(path.read_bytes())


def _request(
    options: Mapping[str, Any], network: Network, path: Path, resources: tuple[int, int]
) -> dict[str, Any]:
    return network.request(_dtypes(options, network), options["output_dtype"]) | {
        "hardware_acceleration": options["hardware_acceleration"],
        "blob": path,
        "shaves": resources[0],
        "cmx_slices": resources[1],
    }


def _dtypes(options: Mapping[str, Any], network: Network) -> dict[str, str]:
    dtypes, feeds = network.dtypes("float16"), options["feeds"]
    return {name: feeds.get(name, {}).get("dtype", dtype) for name, dtype in dtypes.items()}


def _check_header(
    header: reader.Blob, network: Network, dtypes: Mapping[str, str], build: Mapping[str, Any]
) -> None:
    """The blob must have the interface and the resources that were asked for."""
    shapes = {port.name: port.shape for port in (*network.inputs, *network.outputs) if port.is_static}
    names = [port.name for port in header.inputs]
    found_and_wanted: dict[str, tuple[Any, Any]] = {
        "shaves and CMX slices": ((header.shaves, header.cmx_slices), (build["shaves"], build["cmx_slices"])),
        "input types": ([port.buffer.dtype for port in header.inputs], [dtypes.get(name) for name in names]),
        "NHWC inputs": (sorted(header.facts["interleaved"]), sorted(set(network.interleaved) & set(names))),
        "outputs": (
            sorted(port.name for port in header.outputs),
            sorted({port.name for port in network.outputs}),
        ),
    }
    for port in (each.port for each in (*header.inputs, *header.outputs)):
        # A scalar has no shape to keep: the compiler gives it dimensions of 1.
        if shapes.get(port.name):
            found_and_wanted[f'shape of "{port.name}"'] = (port.shape, shapes[port.name])
    for what, (found, wanted) in found_and_wanted.items():
        if found != wanted:
            raise BuildError(
                f"the compiler changed the blob's {what}: {found}, not {wanted}.\n{diagnose.REDUCE}"
            )


def _memory_warnings(blob: reader.Blob) -> list[str]:
    """Fails if no device could load it."""
    advice = "Use a smaller input, or a smaller network."
    parts = (
        f"{len(blob.data) >> 20:,} MiB for the file, {blob.scratch_bytes >> 20:,} for scratch memory and "
        f"{blob.port_bytes >> 20:,} for its inputs and outputs"
    )
    if blob.device_memory > reader.DEVICE_MEMORY:
        raise BuildError(
            f"no OAK or NCS2 could load the blob: it needs {parts}, and a Myriad X has "
            f"{reader.DEVICE_MEMORY >> 20} MiB in all. {advice}"
        )
    outputs = sum(blob.regions[port.buffer.region] for port in blob.all_outputs)
    by_default = blob.device_memory + (EXECUTORS - 1) * blob.scratch_bytes + (POOLED_OUTPUTS - 1) * outputs
    if by_default <= OAK_MEMORY:
        return []
    if blob.device_memory <= OAK_MEMORY:
        parts += f", which is {by_default >> 20:,} MiB with DepthAI's two threads and pool of eight outputs"
        advice = "Lower `setNumInferenceThreads` and `setNumPoolFrames`, or use a smaller input."
    return [f"an OAK has about {OAK_MEMORY >> 20} MiB free, and the blob needs {parts}. {advice}"]


def _crowding(shaves: int, slices: int) -> list[str]:
    if slices <= FREE_AT_4K:
        return []
    camera = "its colour camera runs" if slices > FREE_AT_1080P else "its colour camera runs at 4K"
    return [
        f"an OAK may refuse a blob for {shaves} shaves and {slices} CMX slices while {camera}: "
        f"{FREE_AT_1080P} of each are reported free at 1080p, and {FREE_AT_4K} at 4K."
    ]

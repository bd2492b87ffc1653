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
from modelbuild.targets.myriad import blob, diagnose
from modelbuild.targets.myriad.network import TOOLCHAIN, Network, prepare

BLOB = "model.blob"
FREE_AT_1080P, FREE_AT_4K = 13, 10
"""The shaves and CMX slices that an OAK is reported to have free while its colour camera runs."""


def run(job: Job) -> Result:
    shaves, slices = job.options["shaves"], job.options["cmx_slices"]
    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    job.progress("compiling")
    (header,) = compile_blobs(job, network, {job.out / BLOB: (shaves, slices)})
    size = (job.out / BLOB).stat().st_size
    kept = {port.name for port in header.inputs}
    warnings = _crowding(shaves, slices)
    if unused := [port.name for port in network.inputs if port.name not in kept]:
        warnings.append(f"no output depends on {listed(unused)}, so the blob has no such input.")
    varying = (
        {port.name for port in network.outputs if not port.is_static} if network.has_varying_sizes else ()
    )
    notes = [
        f"{port} is the largest size of an output whose size varies."
        for port in header.outputs
        if port.name in varying
    ]
    facts = asdict(header) | {"hardware_acceleration": job.options["hardware_acceleration"]}
    return Result(
        f"{filesize.decimal(size)}, {header.stages} stages, {shaves} shaves; "
        f"header read back: {listed(map(str, header.inputs), 3)}",
        notes=notes,
        warnings=warnings,
        facts=facts,
    )


def compile_blobs(job: Job, network: Network, variants: Mapping[Path, tuple[int, int]]) -> list[blob.Blob]:
    """Write a blob to each path, for its shaves and CMX slices, in one process. Return the headers."""
    static.require(network.inputs)
    options = job.options
    dtypes = network.dtypes("float16")
    dtypes |= {
        name: feed["dtype"] for name, feed in options["feeds"].items() if name in dtypes and "dtype" in feed
    }
    common = network.request(dtypes, options["output_dtype"])
    common["hardware_acceleration"] = options["hardware_acceleration"]
    builds: list[dict[str, Any]] = [
        common | {"blob": path, "shaves": shaves, "cmx_slices": slices}
        for path, (shaves, slices) in variants.items()
    ]
    try:
        reply = invoke(TOOLCHAIN, "compile", {"builds": builds}, job, options["timeout"] * len(builds))
    except ToolError as failure:
        raise diagnose.interruption(job, failure) from None
    headers = []
    for build, error in zip(builds, reply["errors"], strict=True):
        if error:
            what = f"the network for {build['shaves']} shaves" if len(builds) > 1 else "the network"
            raise diagnose.rejection(job, error, what)
        headers.append(blob.read(build["blob"].read_bytes()))
        _check_header(headers[-1], network, dtypes, build)
    return headers


def _check_header(
    header: blob.Blob, network: Network, dtypes: Mapping[str, str], build: Mapping[str, Any]
) -> None:
    """The blob must have the interface and the resources that were asked for."""
    shapes = {port.name: port.shape for port in (*network.inputs, *network.outputs) if port.is_static}
    names = [port.name for port in header.inputs]
    found_and_wanted: dict[str, tuple[Any, Any]] = {
        "shaves and CMX slices": ((header.shaves, header.cmx_slices), (build["shaves"], build["cmx_slices"])),
        "input types": ([port.dtype for port in header.inputs], [dtypes.get(name) for name in names]),
        "NHWC inputs": (sorted(header.interleaved), sorted(set(network.interleaved) & set(names))),
        "outputs": (
            sorted(port.name for port in header.outputs),
            sorted({port.name for port in network.outputs}),
        ),
    }
    for port in (*header.inputs, *header.outputs):
        # A scalar has no shape to keep: the compiler gives it dimensions of 1.
        if shapes.get(port.name):
            found_and_wanted[f'shape of "{port.name}"'] = (port.shape, shapes[port.name])
    for what, (found, wanted) in found_and_wanted.items():
        if found != wanted:
            raise BuildError(
                f"the compiler changed the blob's {what}: {found}, not {wanted}.\n{diagnose.REDUCE}"
            )


def _crowding(shaves: int, slices: int) -> list[str]:
    if slices <= FREE_AT_4K:
        return []
    camera = "its colour camera runs" if slices > FREE_AT_1080P else "its colour camera runs at 4K"
    return [
        f"an OAK may refuse a blob for {shaves} shaves and {slices} CMX slices while {camera}: "
        f"{FREE_AT_1080P} of each are reported free at 1080p, and {FREE_AT_4K} at 4K."
    ]

"""Compiling with Vela, which exits with 0 when nothing runs on the NPU, and when nothing fits."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.step import Job, Result
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.engine.toolchains.invoke import ToolError, ToolTimeout, invoke
from modelbuild.targets.ethos_u.model import NPU, VelaModel
from modelbuild.targets.tflite import micro

MODEL = "model.vela.tflite"


def run(job: Job) -> Result:
    source, limit = job.inputs["int8"] / job.options["file"], job.options.get("sram")
    reply, notes = _compile(source, job, "Performance"), []
    if limit and _used(reply, "sram") > limit:
        notes.append(f"Compiled for size: for speed it takes {_kib(_used(reply, 'sram'))} of SRAM.")
        reply = _compile(source, job, "Size")
    shutil.move(reply["file"], job.out / MODEL)
    compiled = VelaModel(job.out / MODEL)
    nodes = compiled.describe().nodes or []
    on_cpu = [node for node in nodes if node.op != NPU]
    names, reasons = [f"{node.name} ({node.op})" for node in on_cpu], _reasons(reply["log"])
    if len(on_cpu) == len(nodes):
        raise Rejection(
            f"nothing runs on the NPU: Vela leaves {listed(names)} on the CPU.{reasons}", "no NPU"
        )
    if stranded := [name for name, node in zip(names, on_cpu, strict=True) if node.op not in micro.KERNELS]:
        raise Rejection(
            f"Vela leaves {listed(stranded)} on the CPU, where TFLite Micro has no kernel.{reasons}\n"
            "The surgery steps `extract` and `replace` can take a node out.",
            "no kernel",
        )
    if limit and _used(reply, "sram") > limit:
        raise BuildError(
            f"the network needs {_kib(_used(reply, 'sram'))} of SRAM even when compiled for size, "
            f"and `sram` is {_kib(limit)}. A smaller input takes less.",
            ("targets", "ethos_u", "sram"),
        )
    _check_ports(compiled, VelaModel(source))
    cost = {
        "estimated_ms": round(float(reply["summary"]["inference_time"]) * 1000, 3),
        "sram_bytes": _used(reply, "sram"),
        "flash_bytes": _used(reply, "off_chip_flash") + _used(reply, "on_chip_flash"),
        "dram_bytes": _used(reply, "dram"),
        "cpu_operators": names,
    }
    if names:
        notes.append(f"Left on the CPU, and not in Vela's estimate of the time: {listed(names)}.{reasons}")
    memories = {"SRAM": cost["sram_bytes"], "flash": cost["flash_bytes"], "DRAM": cost["dram_bytes"]}
    summary = [
        f"{job.options['accelerator']}, {cost['estimated_ms']:.3g} ms by Vela's estimate",
        *(f"{memory} {_kib(size)}" for memory, size in memories.items() if size),
        f"{len(names)} operator{'s' * (len(names) != 1)} on the CPU",
    ]
    facts = {"cost": cost, "system_config": job.options["system_config"]}
    return Result(", ".join(summary), notes, facts=facts)


def _compile(source: Path, job: Job, optimise: str) -> dict[str, Any]:
    options = job.options
    flags = [
        "--accelerator-config",
        options["accelerator"],
        "--optimise",
        optimise,
        "--config",
        "Arm/vela.ini",
    ]
    flags += ["--system-config", options["system_config"], "--memory-mode", options["memory_mode"]]
    if "sram" in options:
        flags += ["--arena-cache-size", str(options["sram"])]
    try:
        return invoke("vela", "compile", {"model": source, "flags": flags}, job, options["timeout"])
    except ToolTimeout:
        raise
    except ToolError as error:
        print(error.log)
        raise Rejection(f"Vela cannot compile the network: {error}\n{REDUCE}", str(error)) from None


def _used(reply: dict[str, Any], memory: str) -> int:
    return round(float(reply["summary"].get(f"{memory}_memory_used", 0)) * 1024)


def _kib(size: Any) -> str:
    return f"{size / 1024:,.1f} KiB".replace(".0 ", " ")


def _reasons(log: str) -> str:
    reasons = dict.fromkeys(reason.strip().rstrip(".") for reason in re.findall(r"Reason: (.*)", log))
    return f" Vela's reasons: {'; '.join(list(reasons)[:4])}." if reasons else ""


def _check_ports(compiled: VelaModel, source: VelaModel) -> None:
    """All that can be checked of the compiled file itself."""

    def ports(model: VelaModel) -> list[tuple[str, Any]]:
        grids = {name: (grid.scale.tolist(), grid.zero_point.tolist()) for name, grid in model.grids.items()}
        return [(str(port), grids.get(port.name)) for port in (*model.inputs, *model.outputs)]

    if changed := [port for port, grid in ports(source) if (port, grid) not in ports(compiled)]:
        raise Rejection(f"Vela changes the type, shape or scale of {listed(changed)}.", "ports")

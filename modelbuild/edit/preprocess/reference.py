"""The steps that turn what an application would send into samples.

`reference` is what every artifact must reproduce: the graph before its preprocessing, fed by plain
NumPy. `calibration` is the inputs alone, for INT8.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.verify import files as sample_files
from modelbuild.check.verify import samples, seeded
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.edit.preprocess import plain
from modelbuild.edit.preprocess.pipeline import Pipeline, feed_ports, pipelines
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError, Session

TOOLS = ("numpy", "onnx", "onnxruntime", "pillow")
MOST_BORROWED = 8
"""How many calibration samples verify a recipe that names no others."""


def reference_step(
    sections: dict[str, Any],
    model: Output,
    test_data: Output,
    given: Sequence[Input],
    section: str,
    sizes: dict[str, int],
) -> Step:
    """`given` is the samples of the `section` verify or calibration. `test_data` is the source's own."""
    options = {"preprocess": sections, "section": section, "sizes": sizes}
    inputs = {"model": model, "source": test_data, **_numbered(given)}
    return Step("reference", reference, ("verify",), options, inputs, TOOLS)


def calibration_step(sections: dict[str, Any], model: Output, given: Sequence[Input]) -> Step:
    options = {"preprocess": sections, "section": "calibration"}
    return Step(
        "calibration", calibration, ("calibration",), options, {"model": model, **_numbered(given)}, TOOLS
    )


def _numbered(given: Sequence[Input]) -> dict[str, Input]:
    return {f"samples {index}": item for index, item in enumerate(given)}


def reference(job: Job) -> Result:
    model = files.load_outline(job.inputs["model"] / files.MODEL)
    found = pipelines(job.options["preprocess"], interface.inputs(model))
    ports = feed_ports(found, interface.inputs(model))
    facts = interface.describe(model) | {"inputs": list(map(asdict, ports))}
    del model
    try:
        session = Session(job.inputs["model"])
    except RunError as error:
        raise BuildError(
            f"{error}\nThe surgery step `repair` mends the faults of known exporters.", ("source",)
        ) from None

    def run(sent: Tensors) -> Tensors:
        return session(
            {name: plain.apply(found[name], x) if name in found else x for name, x in sent.items()}
        )

    paths = _paths(job)
    if job.options["section"] == "calibration":
        paths = paths[:: -(-len(paths) // MOST_BORROWED)]
    if paths:
        inputs, origin = _read(job, paths, ports, found), f"of `{job.options['section']}`"
    else:
        # An archive's test data is what the bare network takes, not what an application sends.
        inputs, origin = iter(()) if found else _test_data(job.inputs["source"], ports), "of the archive"
    count = samples.save((replace(sample, outputs=run(sample.inputs)) for sample in inputs), job.out)
    if not count:
        ranges = {name: span for name, pipeline in found.items() if (span := pipeline.feed_range)}
        drawn = seeded.record(run, ports, job.options["sizes"], ranges)
        count, origin = samples.save(drawn, job.out), "from seeds"
    summary = f"{count} sample{'s' * (count > 1)} {origin}"
    return Result(summary, warnings=_doubts(paths, ports, found), facts=facts)


def _test_data(folder: Path, ports: list[Port]) -> Iterator[Sample]:
    for sample in samples.stream(folder) if (folder / samples.INDEX).exists() else ():
        if sample.fits(ports):
            yield Sample({port.name: sample.inputs[port.name] for port in ports})


def calibration(job: Job) -> Result:
    inputs = interface.inputs(files.load_outline(job.inputs["model"] / files.MODEL))
    found = pipelines(job.options["preprocess"], inputs)
    count = samples.save(_read(job, _paths(job), feed_ports(found, inputs), found), job.out)
    return Result(f"{count} sample{'s' * (count > 1)}")


def _paths(job: Job) -> list[Path]:
    places = [path for name, path in job.inputs.items() if name.startswith("samples")]
    inside = (file for path in places for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    return [file for file in inside if file.is_file()]


def _read(job: Job, paths: list[Path], ports: list[Port], found: dict[str, Pipeline]) -> Iterator[Sample]:
    feeds = {name: feed_of(pipeline.options.plain()) for name, pipeline in found.items()}
    for done, path in enumerate(paths):
        job.progress(f"sample {done + 1} of {len(paths)}")
        try:
            yield sample_files.read(path, ports, feeds)
        except BuildError as error:
            raise BuildError(str(error), (job.options["section"], "samples")) from None


def feed_of(section: dict[str, Any]) -> dict[str, str]:
    """The color, layout and dtype that the application sends, as far as the section says."""
    return {key: value for key, value in (section["model"] | section["feed"]).items() if key != "size"}


def _doubts(paths: list[Path], ports: list[Port], found: dict[str, Pipeline]) -> list[str]:
    has_images = any(path.suffix.lower() not in sample_files.ARRAYS for path in paths)
    return [
        f'images go into "{port.name}" as RGB in 0..255, since `preprocess` does not say otherwise.'
        for port in ports
        if has_images and port.name not in found and port.dtype != "uint8"
    ]

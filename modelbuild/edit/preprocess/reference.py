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
from modelbuild.check.int8 import held_back
from modelbuild.check.verify import files as sample_files
from modelbuild.check.verify import samples, seeded
from modelbuild.check.verify.coverage import Coverage
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.edit.preprocess.inputs import bare, read, resent
from modelbuild.edit.preprocess.pipeline import Pipeline, feed_ports, pipelines
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError, Session

TOOLS = ("numpy", "onnx", "onnxruntime", "pillow")
MOST_BORROWED = 8
"""How many calibration samples verify a recipe that names no others."""
ARRAYS = "arrays"
"""The option with the recipe's own sections, which its arrays are saved for, if a target's are others."""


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


def calibration_step(
    sections: dict[str, Any], model: Output, given: Sequence[Input], expected: Output
) -> Step:
    """`expected` is the step `reference`, some of whose samples must be left to grade INT8 on."""
    options = {"preprocess": sections, "section": "calibration"}
    inputs = {"model": model, "reference": expected, **_numbered(given)}
    return Step("calibration", calibration, ("calibration",), options, inputs, TOOLS)


def _numbered(given: Sequence[Input]) -> dict[str, Input]:
    return {f"samples {index}": item for index, item in enumerate(given)}


def reference(job: Job) -> Result:
    model = files.load_outline(job.inputs["model"] / files.MODEL)
    taken = interface.inputs(model)
    found = pipelines(job.options["preprocess"], taken)
    ports = feed_ports(found, taken)
    facts = interface.describe(model) | {"inputs": list(map(asdict, ports))}
    del model
    try:
        session = Session(job.inputs["model"])
    except RunError as error:
        raise BuildError(
            f"{error}\nThe surgery step `repair` mends the faults of known exporters.", ("source",)
        ) from None

    def run(sent: Tensors) -> Tensors:
        return session(bare(sent, found))

    paths = _paths(job)
    if job.options["section"] == "calibration":
        paths = paths[:: -(-len(paths) // MOST_BORROWED)]
    if paths:
        inputs, origin = _read(job, paths, taken, found), f"of `{job.options['section']}`"
    else:
        # An archive's test data is what the bare network takes, not what an application sends.
        inputs, origin = iter(()) if found else _test_data(job.inputs["source"], ports), "of the archive"
    ranges = {name: span for name, pipeline in found.items() if (span := pipeline.options.feed_range)}
    count = samples.save((replace(sample, outputs=run(sample.inputs)) for sample in inputs), job.out)
    if not count:
        count = samples.save(seeded_samples(run, ports, job.options["sizes"], ranges), job.out)
        origin = "from seeds"
    summary = f"{count} sample{'s' * (count > 1)} {origin}"
    return Result(summary, warnings=_doubts(paths, ports, found), facts=facts)


def seeded_samples(
    run: Runner, ports: list[Port], sizes: dict[str, int], ranges: seeded.Ranges
) -> list[Sample]:
    """What verifies a recipe that has no samples."""
    drawn = seeded.record(run, ports, sizes, ranges)
    return [*drawn, *_revealing(run, ports, drawn, ranges)]


def _revealing(run: Runner, ports: list[Port], known: list[Sample], ranges: seeded.Ranges) -> list[Sample]:
    """With only the outputs that `known` says nothing of: the others may overflow FP16 on such inputs."""
    blind = Coverage(sample.outputs for sample in known).blind()
    return [
        Sample(sample.inputs, {name: sample.outputs[name] for name in blind})
        for sample in seeded.revealing(run, ports, known, ranges)
    ]


def _test_data(folder: Path, ports: list[Port]) -> Iterator[Sample]:
    for sample in samples.stream(folder) if (folder / samples.INDEX).exists() else ():
        if sample.fits(ports):
            yield Sample({port.name: sample.inputs[port.name] for port in ports})


def calibration(job: Job) -> Result:
    ports = interface.inputs(files.load_outline(job.inputs["model"] / files.MODEL))
    found = pipelines(job.options["preprocess"], ports)
    offered = samples.save(_read(job, _paths(job), ports, found, may_guess=False), job.scratch)
    count = samples.save(held_back.calibrating(job.scratch, job.inputs["reference"]), job.out)
    held = f", and {offered - count} held back to verify on" if count < offered else ""
    is_alone = not held_back.Grading(job.inputs["reference"], job.out).is_fair
    warning = "one sample both calibrates INT8 and verifies it, which flatters the result. Give more."
    return Result(f"{count} sample{'s' * (count > 1)}{held}", warnings=[warning] if is_alone else [])


def _paths(job: Job) -> list[Path]:
    places = [path for name, path in job.inputs.items() if name.startswith("samples")]
    if not (paths := sample_files.find(places)) and places:
        raise BuildError("there is no image or array among these files.", (job.options["section"], "samples"))
    return paths


def _read(
    job: Job, paths: list[Path], ports: list[Port], found: dict[str, Pipeline], may_guess: bool = True
) -> Iterator[Sample]:
    own = pipelines(job.options.get(ARRAYS, {}), ports)
    for done, path in enumerate(paths):
        job.progress(f"sample {done + 1} of {len(paths)}")
        try:
            if own and not sample_files.is_image(path):
                values = read(path, ports, own)
                yield Sample(
                    {**values, **{name: resent(values[name], own[name], found[name]) for name in own}}
                )
            else:
                yield Sample(read(path, ports, found, may_guess))
        except BuildError as error:
            raise BuildError(str(error), error.key or (job.options["section"], "samples")) from None


def feed_of(section: dict[str, Any]) -> dict[str, str]:
    """The color, layout and dtype that the application sends, as far as the section says."""
    sent = section["model"] | section["feed"]
    return {key: value for key, value in sent.items() if key not in ("size", "range")}


def _doubts(paths: list[Path], ports: list[Port], found: dict[str, Pipeline]) -> list[str]:
    has_images = any(map(sample_files.is_image, paths))
    return [
        f'images go into "{port.name}" as RGB in 0..255, since `preprocess` does not say otherwise.'
        for port in ports
        if has_images and port.name not in found and port.dtype != "uint8"
    ]

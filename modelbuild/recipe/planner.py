"""From a recipe to its steps: source or export, surgery, preprocess, then the targets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.options import Download
from modelbuild.api.step import File, Files, Input, Output, Step
from modelbuild.api.upstream import Upstream
from modelbuild.check.verify import samples
from modelbuild.edit.preprocess import reference
from modelbuild.edit.preprocess import step as preprocess
from modelbuild.edit.surgery import plan as surgery
from modelbuild.graph.files import MODEL, WEIGHTS
from modelbuild.recipe.schema import Recipe
from modelbuild.sources import handwritten
from modelbuild.sources.onnx import source as onnx
from modelbuild.sources.tflite import source as tflite
from modelbuild.sources.torch import export

GRAPH = (MODEL, WEIGHTS)
TEXT_SUFFIXES = (".onnxtxt", ".onnxtext", ".txt")


@dataclass(frozen=True)
class Plan:
    steps: dict[str, Step]
    """Each after those that it reads."""
    graphs: dict[str, Output]
    """The graph as it stands after each of export, surgery and preprocess."""
    targets: dict[str, list[str]]
    """The steps of each target."""
    warnings: list[tuple[Key, str]]

    def needed_by(self, names: Iterable[str]) -> list[str]:
        """These steps and all that they read, in order."""
        wanted = set(names)
        for step in reversed(self.steps.values()):
            if step.name in wanted:
                wanted.update(item.step for item in step.inputs.values() if isinstance(item, Output))
        return [name for name in self.steps if name in wanted]


def plan(name: str, recipe: Recipe) -> Plan:
    verify = recipe.verify
    sections = {input_name: section.plain() for input_name, section in recipe.preprocess.items()}
    steps = [_source(recipe)]
    graphs = {"export": Output(steps[0].name, GRAPH)}
    test_data = Output(steps[0].name, (samples.INDEX, samples.DATA))
    given = _samples(verify.samples, "verify")
    if recipe.surgery:
        steps.append(
            surgery.step(recipe.surgery, graphs["export"], verify.sizes, verify.tolerance, test_data, given)
        )
    graphs["surgery"] = edited = Output(steps[-1].name, GRAPH)
    if sections:
        asks_opset = bool(recipe.export and recipe.export.opset) or any(
            item.name == "set_opset" for item in recipe.surgery
        )
        steps.append(preprocess.step(sections, edited, asks_opset))
    graphs["preprocess"] = Output(steps[-1].name, GRAPH)

    calibration = _samples(recipe.calibration.samples, "calibration") if recipe.calibration else []
    origin = "calibration" if calibration and not given else "verify"
    steps.append(
        reference.reference_step(sections, edited, test_data, given or calibration, origin, verify.sizes)
    )
    always = [step.name for step in steps]
    if calibration:
        steps.append(reference.calibration_step(sections, edited, calibration))

    feeds = {input_name: reference.feed_of(section) for input_name, section in sections.items()}
    upstream = Upstream(
        name,
        graphs["preprocess"],
        Output("reference"),
        feeds,
        verify.tolerance,
        Output("calibration") if calibration else None,
    )
    targets = {kind: target.steps(upstream) for kind, target in recipe.targets if target is not None}
    of_targets = [step for own in targets.values() for step in own]
    whole = Plan(
        _by_name([*steps, *of_targets]),
        graphs,
        {kind: [step.name for step in own] for kind, own in targets.items()},
        _warnings(recipe),
    )
    used = whole.needed_by([*always, *(step.name for step in of_targets)])
    return replace(whole, steps={name: whole.steps[name] for name in used})


def _source(recipe: Recipe) -> Step:
    source = recipe.source
    if module := source.torch or source.hub:
        if recipe.export is None:
            raise BuildError("a torch model needs `export: {inputs: {NAME: {shape: [...]}}}`.", ("source",))
        return export.step(module, recipe.export, recipe.verify.sizes, recipe.verify.tolerance)
    if recipe.export:
        raise BuildError(
            "only torch and hub sources are exported. The surgery step `set_opset` changes an opset.",
            ("export",),
        )
    if source.onnx_text:
        step = handwritten.text_step(source.onnx_text, ("source", "onnx_text"))
    elif source.onnx and source.onnx.url.endswith(TEXT_SUFFIXES):
        step = handwritten.text_step(source.onnx, onnx.KEY)
    elif source.onnx:
        step = onnx.step(source.onnx)
    elif source.tflite:
        step = tflite.step(source.tflite)
    else:
        step = next(kind for _, kind in source if kind is not None).step()
    return replace(step, options={**step.options, "tolerance": recipe.verify.tolerance})


def _samples(locations: list[Download], section: str) -> list[Input]:
    inputs = (location.input((section, "samples", index)) for index, location in enumerate(locations))
    return [Files((item.path,), item.key) if isinstance(item, File) else item for item in inputs]


def _by_name(steps: list[Step]) -> dict[str, Step]:
    """Two targets may plan the same step, such as `legalize`."""
    merged: dict[str, Step] = {}
    for step in steps:
        first = merged.setdefault(step.name, step)
        assert replace(first, key=step.key) == step, f"two different steps are named {step.name}"
    return merged


def _warnings(recipe: Recipe) -> list[tuple[Key, str]]:
    warnings: list[tuple[Key, str]] = []
    if (torch := recipe.source.torch) and torch.untrained and not torch.weights:
        warnings.append((("source",), " ".join(torch.untrained.split())))
    for name, section in recipe.preprocess.items():
        if doubt := section.doubt():
            warnings.append((("preprocess", name, doubt[0]), doubt[1]))
    if recipe.default and not any(target for _, target in recipe.targets):
        warnings.append(
            (("targets",), "there are no targets, so no model is written. Add `targets: {onnx: {}}`.")
        )
    return warnings

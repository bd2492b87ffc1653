"""From a recipe to its steps: source or export, surgery, preprocess, then the targets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.options import Download
from modelbuild.api.source import SourceContext
from modelbuild.api.step import File, Files, Input, Output, Step
from modelbuild.api.target import Target, Upstream
from modelbuild.check.verify import samples
from modelbuild.edit.preprocess import inputs, reference
from modelbuild.edit.preprocess import step as preprocess
from modelbuild.edit.surgery import plan as surgery
from modelbuild.edit.yolo import step as yolo
from modelbuild.graph.files import MODEL, WEIGHTS
from modelbuild.recipe import feeds, targets
from modelbuild.recipe.feeds import Sections
from modelbuild.recipe.pretrained import ImageInput
from modelbuild.recipe.schema import Recipe
from modelbuild.recipe.targets import PlannedTarget

GRAPH = (MODEL, WEIGHTS)
TASK = Output("task")


@dataclass(frozen=True)
class Plan:
    steps: dict[str, Step]
    """Each after those that it reads."""
    graphs: dict[str, Output]
    """The graph as it stands after each of export, surgery and preprocess."""
    targets: dict[str, PlannedTarget]
    warnings: list[tuple[Key, str]]

    def needed_by(self, names: Iterable[str]) -> list[str]:
        """These steps and all that they read, in order."""
        wanted = set(names)
        for step in reversed(self.steps.values()):
            if step.name in wanted:
                wanted.update(item.step for item in step.inputs.values() if isinstance(item, Output))
        return [name for name in self.steps if name in wanted]


def plan(name: str, recipe: Recipe) -> Plan:
    planner = _Planner(name, recipe)
    graphs = {"export": planner.exported, "surgery": planner.edited}
    graphs["preprocess"] = planner.upstream(planner.sections, planner.edited).model
    always = [step for step in planner.steps if step != "calibration"]
    planned = {kind: planner.target(kind, target) for kind, target in recipe.targets.chosen.items()}
    whole = Plan(planner.steps, graphs, planned, _warnings(recipe))
    used = whole.needed_by([*always, *(name for target in planned.values() for name in target.names)])
    return replace(whole, steps={name: whole.steps[name] for name in used})


class _Planner:
    def __init__(self, name: str, recipe: Recipe) -> None:
        self._name, self._recipe = name, recipe
        self.steps: dict[str, Step] = {}
        verify = recipe.verify
        self._given = _samples(verify.samples, "verify")
        self._calibration = _samples(recipe.calibration.samples, "calibration") if recipe.calibration else []
        self._image = ImageInput.of(recipe)
        self.sections = self._image.sections() if self._image else recipe.preprocess
        renamed = surgery.final_names(recipe.surgery)

        def fed(step: Step) -> Step:
            return inputs.filled_in(step, self.sections, self._given, verify.sizes, renamed)

        self.exported = self.edited = self._add(fed(_source(recipe)), only=GRAPH)
        self._test_data = Output(self.exported.step, (samples.INDEX, samples.DATA))
        if recipe.surgery:
            step = surgery.step(recipe.surgery, self.exported, verify.tolerance, self._test_data)
            self.edited = self._add(fed(step), only=GRAPH)

    def target(self, kind: str, target: Target) -> PlannedTarget:
        sections, network = self.sections, self.edited
        if self._image:
            sections = self._image.sections(target)
        elif target.feed:
            sections = feeds.with_feed(sections, target.feed, ("targets", kind, "feed"))
        if not target.needs().uint16:
            sections = feeds.without_uint16(sections, ("targets", kind))
        if layout := _yolo_layout(self._recipe, target):
            network = self._add(yolo.step(layout, network, TASK), f"{kind}-", GRAPH)
        is_shared = (sections, network) == (self.sections, self.edited)
        upstream = self.upstream(sections, network, "" if is_shared else f"{kind}-")
        graph = upstream.model
        upstream = replace(upstream, tolerance=target.tolerance or upstream.tolerance)
        if target.needs().preprocess == "numbers":
            inside, numbers = feeds.split_numbers(sections)
            upstream = replace(
                upstream, model=self._preprocessed(inside, network, f"{kind}-bare-"), normalization=numbers
            )
        planned = targets.plan(kind, target, upstream, graph)
        for step in planned.steps:
            self._add(step)
        return planned

    def upstream(self, sections: Sections, network: Output, prefix: str = "") -> Upstream:
        """The graph and the samples for one feed. `prefix` begins the names of their steps."""
        verify = self._recipe.verify
        plain = {name: section.plain() for name, section in sections.items()}
        model = self._preprocessed(sections, network, prefix)
        origin = "calibration" if self._calibration and not self._given else "verify"
        given = self._given or self._calibration
        expected = reference.reference_step(plain, network, self._test_data, given, origin, verify.sizes)
        verified_on = self._add(self._reading(expected, sections), prefix)
        calibration = reference.calibration_step(plain, network, self._calibration, verified_on)
        return Upstream(
            self._name,
            model,
            verified_on,
            {name: reference.feed_of(section) for name, section in plain.items()},
            verify.tolerance,
            self._add(self._reading(calibration, sections), prefix) if self._calibration else None,
            task=TASK if self._recipe.has_task else None,
        )

    def _preprocessed(self, sections: Sections, network: Output, prefix: str) -> Output:
        if not sections:
            return network
        recipe = self._recipe
        asks_opset = bool(recipe.export and recipe.export.opset) or any(
            item.name == "set_opset" for item in recipe.surgery
        )
        plain = {name: section.plain() for name, section in sections.items()}
        return self._add(self._completed(preprocess.step(plain, network, asks_opset)), prefix, GRAPH)

    def _reading(self, step: Step, sections: Sections) -> Step:
        """A step that reads samples for the feed of `sections`."""
        if sections != self.sections:
            own = {name: section.plain() for name, section in self.sections.items()}
            step = replace(step, options={**step.options, reference.ARRAYS: own})
        return self._completed(step)

    def _completed(self, step: Step) -> Step:
        return self._image.completed(step, self.exported.step) if self._image else step

    def _add(self, step: Step, prefix: str = "", only: tuple[str, ...] = ("*",)) -> Output:
        """Two targets may plan the same step, such as `legalize`."""
        step = replace(step, name=prefix + step.name)
        if replace(self.steps.setdefault(step.name, step), key=step.key) != step:
            raise BuildError(f"two targets plan different steps named {step.name}.", step.key)
        return Output(step.name, only)


def _source(recipe: Recipe) -> Step:
    (source,) = recipe.source.chosen.values()
    if recipe.export and not source.exports:
        raise BuildError(
            "only a torch module is exported. `set_opset` in `surgery` changes an opset.",
            ("export",),
        )
    export = recipe.export.model_dump(mode="json", exclude_unset=True) if recipe.export else None
    step = source.step(SourceContext(export=export, sizes=recipe.verify.sizes))
    tolerance = (recipe.export and recipe.export.tolerance) or source.tolerance or recipe.verify.tolerance
    return replace(step, options={**step.options, "tolerance": tolerance})


def _yolo_layout(recipe: Recipe, target: Target) -> str | None:
    """The outputs that `target` needs of a model that may be a YOLO, if not the model's own."""
    decoder = recipe.task and recipe.task.decoder
    is_yolo = decoder == "yolo" if decoder else "ultralytics" in recipe.source.chosen
    if not is_yolo or (recipe.export and recipe.export.outputs):
        return None
    options = (target.plain(), *target.needs().start_from.values())
    is_int8 = any("int8" in (own.get("precision"), own.get("io")) for own in options)
    return target.yolo_layout or ("apart" if is_int8 else None)


def _samples(locations: list[Download], section: str) -> list[Input]:
    items = (location.input((section, "samples", index)) for index, location in enumerate(locations))
    return [Files((item.path,), item.key) if isinstance(item, File) else item for item in items]


def _warnings(recipe: Recipe) -> list[tuple[Key, str]]:
    (source,) = recipe.source.chosen.values()
    warnings: list[tuple[Key, str]] = [(("source",), text) for text in source.warnings()]
    image = ImageInput.of(recipe)
    for name, section in (image.as_checked() if image else recipe.preprocess).items():
        if doubt := section.doubt():
            warnings.append((("preprocess", name, doubt[0]), doubt[1]))
    if recipe.default and not recipe.targets.chosen:
        warnings.append(
            (("targets",), "there are no targets, so no model is written. Add `targets: {onnx: {}}`.")
        )
    return warnings

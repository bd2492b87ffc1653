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
from modelbuild.graph.files import MODEL, WEIGHTS
from modelbuild.recipe import feeds, targets
from modelbuild.recipe.feeds import Sections
from modelbuild.recipe.schema import Recipe
from modelbuild.recipe.targets import PlannedTarget

GRAPH = (MODEL, WEIGHTS)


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
    graphs["preprocess"] = planner.upstream(recipe.preprocess).model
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
        renamed = surgery.final_names(recipe.surgery)

        def fed(step: Step) -> Step:
            return inputs.filled_in(step, recipe.preprocess, self._given, verify.sizes, renamed)

        self.exported = self.edited = self._add(fed(_source(recipe)), only=GRAPH)
        self._test_data = Output(self.exported.step, (samples.INDEX, samples.DATA))
        if recipe.surgery:
            step = surgery.step(recipe.surgery, self.exported, verify.tolerance, self._test_data)
            self.edited = self._add(fed(step), only=GRAPH)

    def target(self, kind: str, target: Target) -> PlannedTarget:
        sections: Sections = self._recipe.preprocess
        if target.feed:
            sections = feeds.with_feed(sections, target.feed, ("targets", kind, "feed"))
        upstream = self.upstream(sections, "" if sections == self._recipe.preprocess else f"{kind}-")
        graph = upstream.model
        upstream = replace(upstream, tolerance=target.tolerance or upstream.tolerance)
        if target.needs().preprocess == "numbers":
            inside, numbers = feeds.split_numbers(sections)
            upstream = replace(
                upstream, model=self._preprocessed(inside, f"{kind}-bare-"), normalization=numbers
            )
        planned = targets.plan(kind, target, upstream, graph)
        for step in planned.steps:
            self._add(step)
        return planned

    def upstream(self, sections: Sections, prefix: str = "") -> Upstream:
        """The graph and the samples for one feed. `prefix` begins the names of their steps."""
        verify = self._recipe.verify
        plain = {name: section.plain() for name, section in sections.items()}
        model = self._preprocessed(sections, prefix)
        origin = "calibration" if self._calibration and not self._given else "verify"
        given = self._given or self._calibration
        expected = reference.reference_step(plain, self.edited, self._test_data, given, origin, verify.sizes)
        verified_on = self._add(expected, prefix)
        calibration = reference.calibration_step(plain, self.edited, self._calibration, verified_on)
        return Upstream(
            self._name,
            model,
            verified_on,
            {name: reference.feed_of(section) for name, section in plain.items()},
            verify.tolerance,
            self._add(calibration, prefix) if self._calibration else None,
            task=Output("task") if self._recipe.has_task else None,
        )

    def _preprocessed(self, sections: Sections, prefix: str) -> Output:
        if not sections:
            return self.edited
        recipe = self._recipe
        asks_opset = bool(recipe.export and recipe.export.opset) or any(
            item.name == "set_opset" for item in recipe.surgery
        )
        plain = {name: section.plain() for name, section in sections.items()}
        return self._add(preprocess.step(plain, self.edited, asks_opset), prefix, GRAPH)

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
            "only torch and hub sources are exported. The surgery step `set_opset` changes an opset.",
            ("export",),
        )
    export = recipe.export.model_dump(mode="json", exclude_unset=True) if recipe.export else None
    step = source.step(SourceContext(export=export, sizes=recipe.verify.sizes))
    tolerance = (recipe.export and recipe.export.tolerance) or source.tolerance or recipe.verify.tolerance
    return replace(step, options={**step.options, "tolerance": tolerance})


def _samples(locations: list[Download], section: str) -> list[Input]:
    items = (location.input((section, "samples", index)) for index, location in enumerate(locations))
    return [Files((item.path,), item.key) if isinstance(item, File) else item for item in items]


def _warnings(recipe: Recipe) -> list[tuple[Key, str]]:
    (source,) = recipe.source.chosen.values()
    warnings: list[tuple[Key, str]] = [(("source",), text) for text in source.warnings()]
    for name, section in recipe.preprocess.items():
        if doubt := section.doubt():
            warnings.append((("preprocess", name, doubt[0]), doubt[1]))
    if recipe.default and not recipe.targets.chosen:
        warnings.append(
            (("targets",), "there are no targets, so no model is written. Add `targets: {onnx: {}}`.")
        )
    return warnings

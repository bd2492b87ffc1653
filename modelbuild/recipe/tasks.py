"""The steps that follow from a recipe's task: itself, the report's pictures, and the evaluation."""

from collections.abc import Mapping
from dataclasses import replace

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Input, Output, Step
from modelbuild.check.evaluate import dataset, decodable, goal, normalization, pictures, steps
from modelbuild.check.evaluate.locate import locate
from modelbuild.check.evaluate.subject import Subject
from modelbuild.check.tasks import step as task_step
from modelbuild.recipe import feeds
from modelbuild.recipe.planner import TASK, Plan
from modelbuild.recipe.schema import Recipe
from modelbuild.recipe.targets import PlannedTarget


def with_task(plan: Plan, recipe: Recipe) -> Plan:
    if not recipe.has_task:
        raise BuildError("say what the outputs mean, in `task: {kind: ..., classes: ...}`.", ("evaluate",))
    network, sampled = plan.graphs["surgery"], plan.steps["reference"]
    trained = {
        name: section.plain("resize", "pad_color") | {"layout": section.model.layout or section.feed.layout}
        for name, section in feeds.sections_of(sampled).items()
    }
    reference = Subject(plan.graphs["preprocess"], feeds.sent(sampled))
    checks = [
        task_step.step(recipe.task, plan.graphs["export"].step, network, trained, recipe.verify.sizes),
        _decoding(decodable.step(TASK, Output(sampled.name), reference.feeds), recipe),
    ]
    photos = {name: item for name, item in sampled.inputs.items() if name.startswith("samples")}
    data: dict[str, Input] = {}
    predicting: list[Step] = []
    if recipe.evaluate:
        located = locate(recipe.evaluate)
        checks.append(dataset.step(located, TASK, recipe.evaluate.limit))
        data = {"task": TASK, "dataset": Output(checks[-1].name), **located.images}
        photos = photos | data if recipe.verify.samples else data
        predicting += (
            steps.reference_step(reference, data),
            normalization.step(reference, network, trained, data),
        )
    if photos:
        predicting.append(pictures.step("predict", reference, TASK, photos))

    targets = {kind: _target(kind, plan, recipe, reference, photos, data) for kind in plan.targets}
    added = [*checks, *(_decoding(step, recipe) for step in predicting)]
    added += (step for target in targets.values() for step in target.steps)
    whole = plan.steps | {step.name: step for step in added}
    return replace(plan, steps=_in_order(whole, first=[step.name for step in checks]), targets=targets)


def _target(
    kind: str,
    plan: Plan,
    recipe: Recipe,
    reference: Subject,
    photos: dict[str, Input],
    data: dict[str, Input],
) -> PlannedTarget:
    target = plan.targets[kind]
    graph = Subject(target.graph, feeds.sent(plan.steps[target.upstream.reference.step]))
    built = replace(graph, artifact=target.artifact, tools=plan.steps[str(target.artifact.step)].tools)
    own = list(target.steps)
    if recipe.evaluate and (max_drop := recipe.evaluate.max_drop) is not None:
        own = [
            _decoding(goal.added_to(step, max_drop, graph, data), recipe)
            if target.upstream.calibration in step.inputs.values()
            else step
            for step in own
        ]
    if photos:
        own.append(_decoding(pictures.step(f"{kind}-predict", built, TASK, photos), recipe))
    if data:
        own.append(_decoding(steps.target_step(kind, built, reference, data), recipe))
    return replace(target, steps=own)


def _decoding(step: Step, recipe: Recipe) -> Step:
    is_users = bool(recipe.task and ":" in (recipe.task.decoder or ""))
    return replace(step, runs_project_code=step.runs_project_code or is_users)


def _in_order(planned: Mapping[str, Step], first: list[str]) -> dict[str, Step]:
    """Each after those that it reads. A task that does not fit is found before anything is compiled."""
    ordered: dict[str, Step] = {}

    def add(name: str) -> None:
        if name not in ordered:
            for item in planned[name].inputs.values():
                if isinstance(item, Output):
                    add(item.step)
            ordered[name] = planned[name]

    for name in (*first, *planned):
        add(name)
    return ordered

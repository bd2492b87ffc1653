"""Planning one target: what it needs, its own steps, and the check of its artifact."""

from dataclasses import dataclass, replace

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Output, Step
from modelbuild.api.target import Artifact, Target, Upstream
from modelbuild.check.artifact import checked
from modelbuild.edit import lower
from modelbuild.engine import plugins


@dataclass(frozen=True)
class PlannedTarget:
    steps: list[Step]
    artifact: Artifact
    """With its `step` filled in."""
    upstream: Upstream
    """Before what the target needs was done to it."""
    graph: Output
    """What the reference's inputs fit: the graph with all its preprocessing inside."""

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]


def plan(kind: str, target: Target, upstream: Upstream, graph: Output | None = None) -> PlannedTarget:
    """`graph` has all the preprocessing inside, if `upstream.model` has not."""
    needs, given, graph = target.needs(), upstream, graph or upstream.model
    before: list[Step] = []
    if needs.lacks or needs.opset or needs.static:
        before.append(lower.step(kind, needs, upstream.model))
        upstream = replace(upstream, model=Output(before[0].name))
    for other, options in needs.start_from.items():
        base = _under(
            kind, plan(other, plugins.load("targets", other).model_validate(options), upstream, graph)
        )
        before += base.steps
        upstream = replace(upstream, started={**upstream.started, other: base.artifact})

    artifact = target.artifact(upstream)
    artifact = replace(artifact, step=artifact.step or kind)
    steps = target.steps(upstream)
    if not {kind, artifact.step} <= {step.name for step in steps}:
        raise BuildError(f"the target plans no step named {artifact.step or kind}.", ("targets", kind))
    own = [
        checked(step, artifact, target, upstream, graph) if step.name == artifact.step else step
        for step in steps
    ]
    return PlannedTarget([*before, *own], artifact, given, graph)


def _under(kind: str, base: PlannedTarget) -> PlannedTarget:
    """Another target's steps as steps of `kind`, which publish nothing."""
    names = {name: f"{kind}-{name}" for name in base.names}

    def renamed(step: Step) -> Step:
        inputs = {
            label: replace(item, step=names.get(item.step, item.step)) if isinstance(item, Output) else item
            for label, item in step.inputs.items()
        }
        return replace(step, name=names[step.name], key=("targets", kind), inputs=inputs, publish=())

    artifact = replace(base.artifact, step=names[str(base.artifact.step)])
    return replace(base, steps=list(map(renamed, base.steps)), artifact=artifact)

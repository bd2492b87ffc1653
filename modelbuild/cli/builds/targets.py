"""A target's entry in the manifest: its files, its ports, how it was verified, and what it costs."""

from typing import Any, get_args

from modelbuild.api.errors import BuildError
from modelbuild.api.model import Verified
from modelbuild.api.step import Output
from modelbuild.cli.builds.accuracy import accuracy_entry
from modelbuild.cli.builds.recipe_build import RecipeBuild
from modelbuild.recipe.feeds import sent

LEVELS = get_args(Verified)


def published_name(file: str, recipe: str) -> str:
    return recipe + file.removeprefix("model") if file.startswith("model.") else file


def target_entry(build: RecipeBuild, kind: str) -> dict[str, Any]:
    """Fails if the target's check is weaker than `verify.require`, or its accuracy drops too far."""
    planned = build.plan.targets[kind]
    artifact = planned.artifact
    facts = {name: build.outcome(name).record.data["facts"] for name in planned.names}
    found = facts[str(artifact.step)]["target"]
    verified = (
        facts[artifact.verified_by].get("verified", "no") if artifact.verified_by else found["verified"]
    )
    required = build.loaded.recipe.verify.require
    if required and LEVELS.index(verified) > LEVELS.index(required):
        raise BuildError(
            f"the check of {kind} is `{verified}`, which is weaker than `{required}`.", ("verify", "require")
        )

    files = {step.name: build.files(Output(step.name, step.publish)) for step in planned.steps}
    names = sorted(
        (file for own in files.values() for file in own), key=lambda file: (file != artifact.file, file)
    )
    cost = {"bytes": sum(path.stat().st_size for path in files[str(artifact.step)].values()), **found["cost"]}
    for own in facts.values():
        cost |= own.get("cost", {})
    feeds = sent(build.plan.steps[planned.upstream.reference.step])
    corrected = facts[str(artifact.step)].get("ports", {})
    return {
        "files": [published_name(file, build.name) for file in names],
        "inputs": [
            {**feeds.get(port["name"], {}), **port, **corrected.get(port["name"], {})}
            for port in found["inputs"]
        ],
        "outputs": found["outputs"],
        "verified": verified,
        **accuracy_entry(build, kind),
        "cost": cost,
        **({} if artifact.reproducible else {"reproducible": False}),
    }

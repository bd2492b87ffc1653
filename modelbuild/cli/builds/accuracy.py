"""A target's accuracy in the manifest, and `evaluate.max_drop`."""

from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.check.evaluate import figures
from modelbuild.cli.builds.recipe_build import RecipeBuild


def accuracy_entry(build: RecipeBuild, kind: str) -> dict[str, Any]:
    """The limit is checked here and not in a step, so that changing it scores nothing again."""
    if (section := build.loaded.recipe.evaluate) is None:
        return {}
    result = build.outcome(f"{kind}-evaluate").record.data
    accuracy, key = result["facts"].get("accuracy"), ("evaluate", "max_drop")
    entry = (
        {"accuracy": accuracy, "evaluated": result["facts"]["evaluated"]} if accuracy else {"evaluated": "no"}
    )
    if section.max_drop is None:
        return entry
    if not accuracy:
        raise BuildError(f"this cannot be checked for {kind}, as {result['warnings'][0]}", key)
    reference = build.outcome("evaluate").record.data["facts"].get("accuracy", {})
    if (drop := figures.drop(accuracy, reference)) > section.max_drop:
        name = str(figures.main(accuracy))
        raise BuildError(
            f"{kind} has {figures.TITLES[name]} {accuracy[name]:.4f}, which is {drop:.4f} below the "
            f"reference's {reference.get(name, 1):.4f}. At most {section.max_drop:g} is allowed.",
            key,
        )
    return entry

"""manifest.json: what a recipe was built from, what came out, and how it was verified."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine import addresses, formats

FILE = "manifest.json"
PATH_KEYS = ("source", "calibration", "verify", "url", "function", "ignore")
"""Under these keys, text that starts with a slash is a path. Elsewhere it may be a tensor's name."""
RECIPE_FACTS = {"task": "task", "evaluate": "accuracy"}
"""By step, the fact that is a key of the manifest itself."""
LIFTED_FACTS = ("target", "cost", "ports", "verified", "evaluated", "preprocess", *RECIPE_FACTS.values())
"""The facts of steps that the manifest holds elsewhere."""


def make(
    name: str,
    recipe: Mapping[str, Any],
    sources: Mapping[str, str],
    tools: Mapping[str, str],
    artifacts: Mapping[str, Mapping[str, Any]],
    results: Mapping[str, Mapping[str, Any]],
    targets: Mapping[str, Mapping[str, Any]],
    warnings: list[str],
) -> dict[str, Any]:
    """`results` has each step's `Result`, as plain data."""
    if filled_in := results["reference"]["facts"].get("preprocess"):
        recipe = {**recipe, "preprocess": filled_in}
    return {
        "format": formats.FORMAT,
        "name": name,
        "recipe": public(recipe),
        "warnings": warnings,
        "sources": dict(sorted(sources.items())),
        "tools": dict(sorted(tools.items())),
        "inputs": results["reference"]["facts"]["inputs"],
        "outputs": results["reference"]["facts"]["outputs"],
        **{
            key: results[step]["facts"][key]
            for step, key in RECIPE_FACTS.items()
            if step in results and key in results[step]["facts"]
        },
        "artifacts": dict(sorted(artifacts.items())),
        "targets": targets,
        "verification": {
            step: result["verification"] for step, result in results.items() if result["verification"]
        },
        "steps": {
            step: {key: value for key, value in result.items() if key != "verification"}
            | {"facts": {key: value for key, value in result["facts"].items() if key not in LIFTED_FACTS}}
            for step, result in results.items()
        },
    }


def encode(manifest: Mapping[str, Any]) -> bytes:
    return (json.dumps(manifest, indent=2) + "\n").encode()


def read(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
        formats.check(manifest["format"], str(path))
    except (ValueError, TypeError, KeyError):
        raise BuildError(f"{path} is damaged.") from None
    return manifest


def public(data: Any, is_path: bool = False) -> Any:
    """A recipe with no credential and no absolute path."""
    if isinstance(data, Mapping):
        return {key: public(value, is_path or key in PATH_KEYS) for key, value in data.items()}
    if isinstance(data, list):
        return [public(item, is_path) for item in data]
    if isinstance(data, str):
        return addresses.label(data) if is_path else addresses.redacted(data)
    return data

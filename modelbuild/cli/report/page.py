"""Self-contained HTML pages: no script, no network, no time. Every value is escaped."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from modelbuild.check.diff import table
from modelbuild.check.diff.verdict import verdict
from modelbuild.cli.report import plot, snippet


def render(manifest: dict[str, Any], drawn: Mapping[str, Mapping[str, Path]] | None = None) -> str:
    """report.html, from what manifest.json holds, and the pictures that each step has drawn."""
    template = _environment().get_template("report.html")
    return template.render(manifest, pictures=snippet.pictures(manifest), snippets=snippet.snippets(manifest))


def render_diff(a: str, b: str, comparison: dict[str, Any]) -> str:
    """The page of `modelbuild diff --html`, from the files' names and what `--json` prints."""
    return _environment().get_template("diff.html").render(comparison, a=a, b=b, verdict=verdict(comparison))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("modelbuild.cli.report"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["plot"] = plot.of_errors
    environment.filters["json"] = functools.partial(json.dumps, indent=2, ensure_ascii=False)
    environment.filters["scale"] = table.scale
    return environment

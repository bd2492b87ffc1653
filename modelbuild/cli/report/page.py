"""Self-contained HTML pages: no script, no network, no time. Every value is escaped."""

import base64
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
from rich import filesize

from modelbuild.api.errors import listed
from modelbuild.check.diff import table
from modelbuild.check.diff.verdict import verdict
from modelbuild.check.evaluate.figures import TITLES
from modelbuild.cli.report import plot, snippet


def render(manifest: dict[str, Any], drawn: Mapping[str, Mapping[str, Path]] | None = None) -> str:
    """report.html, from what manifest.json holds, and the pictures that each step has drawn."""
    template = _environment().get_template("report.html")
    manifest = {"targets": {}} | manifest
    scored = {name for each in (manifest, *manifest["targets"].values()) for name in each.get("accuracy", ())}
    return template.render(
        manifest,
        drawn=drawn or {},
        metrics={name: title for name, title in TITLES.items() if name in scored},
        picture_of=functools.partial(snippet.picture_of, manifest),
        snippets=snippet.snippets(manifest),
    )


def render_diff(a: str, b: str, comparison: dict[str, Any]) -> str:
    """The page of `modelbuild diff --html`, from the files' names and what `--json` prints."""
    return _environment().get_template("diff.html").render(comparison, a=a, b=b, verdict=verdict(comparison))


def _data_url(jpeg: Path) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.read_bytes()).decode()}"


def _cost(cost: Mapping[str, Any]) -> Iterator[str]:
    """Each figure in words, but for the size. A plugin's are shown as they are."""
    for key, value in cost.items():
        words = key.replace("_", " ")
        if key == "multiply_adds":
            yield f"{filesize.decimal(value).removesuffix('B').removesuffix(' bytes')} multiply-adds"
        elif key == "estimated_ms":
            yield f"{value:.3g} ms, by the vendor's estimate"
        elif key == "cpu_operators":
            yield f"on the CPU: {listed(value, 5) or 'nothing'}"
        elif key.endswith(("_bytes", "_memory")) and isinstance(value, int):
            yield from [f"{filesize.decimal(value)} of {words.removesuffix(' bytes')}"] if value else ()
        elif key != "bytes":
            yield f"{words}: {value}"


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
    environment.filters.update(scale=table.scale, data_url=_data_url, cost=_cost)
    return environment

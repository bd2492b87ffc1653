"""`modelbuild diff`: two models, layer by layer."""

import json
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("a", type=FILE)
@click.argument("b", type=FILE)
@click.option(
    "--input", "source", type=FILE, help="An .npy, an .npz or an image, for both. Default: seeded noise."
)
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON, and nothing else.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page that plots the error by layer.",
)
def command(a: Path, b: Path, source: Path | None, as_json: bool, html: Path | None) -> None:
    """Compare two models layer by layer.

    A and B are .onnx, .tflite, frozen .pb or OpenVINO .xml files. Layers are paired by their values,
    and the first layer of B that diverges from A is named.
    """
    from modelbuild.check.diff import comparison, table
    from modelbuild.check.models import open_model
    from modelbuild.cli.report import page

    result = comparison.compare(open_model(a), open_model(b), source)
    if html:
        html.write_text(page.render_diff(a.name, b.name, result), encoding="utf-8")
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(table.lines(result)))

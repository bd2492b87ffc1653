"""`modelbuild inspect`: what a model holds."""

import json

import click

from modelbuild.cli.subject import arguments, path_of


@click.command()
@arguments
@click.option("--nodes", "all_nodes", is_flag=True, help="List every node, with its attributes and tensors.")
@click.option("--op", "ops", multiple=True, metavar="OP", help="List the nodes of this operator.")
@click.option(
    "--name",
    "names",
    multiple=True,
    metavar="GLOB",
    help="List the nodes of this name, or with such a tensor.",
)
@click.option(
    "--for", "runtime", type=click.Choice(["tensorrt"], False), help="List this runtime's known traps."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
def command(
    subject: str,
    step: str | None,
    all_nodes: bool,
    ops: tuple[str, ...],
    names: tuple[str, ...],
    runtime: str | None,
    as_json: bool,
) -> None:
    """Describe a model, an artifact or a recipe's graph.

    FILE is an .onnx, an OpenVINO .xml, a .blob, a .superblob, an .rvc2.tar.xz, a .tflite, a frozen .pb or
    the folder of a SavedModel. Nothing is run.
    """
    from modelbuild.api import description
    from modelbuild.check.models import open_model
    from modelbuild.cli.describe import tensorrt, text

    model = open_model(path_of(subject, step)).describe()
    nodes = model.select(ops, names) if all_nodes or ops or names else None
    traps = tensorrt.check(model) if runtime else None
    if as_json:
        extras = {"nodes": description.plain(nodes), "tensorrt": traps}
        found = model.summary() | {key: value for key, value in extras.items() if value is not None}
        click.echo(json.dumps(found, indent=2))
        return
    parts = [
        () if ops or names else text.summary(model),
        text.nodes(nodes or ()),
        text.traps(traps) if traps else (),
    ]
    click.echo("\n\n".join(filter(None, map("\n".join, parts))))

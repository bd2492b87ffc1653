"""`modelbuild schema`."""

import json

import click


def text() -> str:
    from modelbuild.recipe.json_schema import json_schema

    return json.dumps(json_schema(), indent=2) + "\n"


@click.command("schema")
@click.option("--markdown", is_flag=True, help="Print the reference page instead.")
def command(markdown: bool) -> None:
    """Print the JSON Schema of a recipe."""
    from modelbuild.recipe import reference

    click.echo(reference.page() if markdown else text(), nl=False)

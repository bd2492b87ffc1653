"""`modelbuild doctor`: the state of the toolchains and the extras."""

import importlib.metadata
import platform

import click

from modelbuild.engine.toolchains import catalog, install

EXTRAS = {
    "torch": "torch",
    "tflite": "ai-edge-litert",
    "nncf": "nncf",
    "s3": "s3fs",
    "cluster": "distributed",
    "detr": "transformers",
}
"""Each extra, and the distribution that shows it to be installed."""


@click.command()
@click.option(
    "--install",
    "wanted",
    multiple=True,
    type=click.Choice(catalog.names()),
    help="Install this toolchain now, as before going offline.",
)
def command(wanted: tuple[str, ...]) -> None:
    """Show which toolchains and extras are installed."""
    for name in wanted:
        install.ensure(catalog.Toolchain(name), click.echo)
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    click.echo(f"modelbuild {_version('modelbuild')} on {system}")
    click.echo(f"\nToolchains, in {catalog.home()} (MODELBUILD_TOOLCHAINS moves them):")
    for name in catalog.names():
        tools = ", ".join(f"{tool} {version}" for tool, version in catalog.versions(name).items())
        click.echo(f"  {name:<14}{tools}\n  {'':<14}{_state(catalog.Toolchain(name))}")
    click.echo("\nExtras:")
    for extra, distribution in EXTRAS.items():
        version = _version(distribution)
        state = f"{distribution} {version}" if version else f"not installed: add modelbuild[{extra}]"
        click.echo(f"  {extra:<14}{state}")


def _state(toolchain: catalog.Toolchain) -> str:
    if toolchain.obstacle:
        return toolchain.obstacle
    if toolchain.is_installed:
        return f"installed, in {toolchain.prefix.name}"
    if toolchain.prefix.exists():
        return "incomplete: being installed, or to be installed afresh on its next use"
    return "not installed: it installs itself on first use"


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None

"""The `modelbuild` command. Each subcommand is the `command` of the module of its name."""

import importlib

import click

from modelbuild.api.errors import BuildError

COMMANDS = (
    "cache",
    "check",
    "compare",
    "diff",
    "doctor",
    "init",
    "inspect",
    "lock",
    "new",
    "reduce",
    "reproduce",
    "run",
    "schema",
    "view",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "build" and not ctx.resilient_parsing:
            raise click.ClickException("doit does the building. Run `doit build` in the project's root.")
        return importlib.import_module(f"modelbuild.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BuildError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="modelbuild", message="modelbuild %(version)s")
def main() -> None:
    """Set up, inspect and look after a modelbuild project. To build it, run `doit build`."""

"""`modelbuild view`: a model in Netron."""

import webbrowser
from contextlib import suppress
from threading import Thread

import click

from modelbuild.api.errors import BuildError
from modelbuild.cli.subject import arguments, path_of


@click.command()
@arguments
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(subject: str, step: str | None, port: int, no_browser: bool) -> None:
    """Open a model or a recipe's graph in Netron, which is served to this machine only."""
    from modelbuild.check.models import open_model
    from modelbuild.cli.describe import netron

    files = open_model(path_of(subject, step)).files()
    try:
        server = netron.Server(files, port)
    except OSError as error:
        raise BuildError(f"port {port} cannot be used: {error.strerror}. Give another --port.") from None
    with server, suppress(KeyboardInterrupt):
        click.echo(f"Serving {subject} at {server.url} (Ctrl-C stops it)")
        if not no_browser:
            # Not waited for: a text browser returns only once it has been served.
            Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()

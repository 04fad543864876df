import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from liftwatch.commands._options import project_option
from liftwatch.terminal import plain


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="For its own Prefect server (default: 4200 if that is free; 0 is any free port).",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    help="Where its own server listens (default: 127.0.0.1; 0.0.0.0 is for a container).",
)
@click.option("--name", metavar="NAME", help="Of the deployments (default: the folder's).")
@project_option
def serve(port: int | None, host: str | None, name: str | None, folder: Path) -> None:
    """Run now and then on the project's [schedule], under Prefect, until stopped.

    It uses the configured Prefect API, or else starts a server of its own on 127.0.0.1, whose
    login is in .liftwatch/login.

    \b
    Examples:
      liftwatch serve
      PREFECT_API_URL=http://prefect.internal:4200/api liftwatch serve --name shop
    """
    from liftwatch.flows.orchestration.serving import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stdout = sys.stdout
    with suppress(KeyboardInterrupt):
        serve(folder.resolve(), name, host, port, lambda line: click.echo(plain(line), stdout))
    click.echo("Stopped.")

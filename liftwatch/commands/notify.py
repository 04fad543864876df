from pathlib import Path

import click

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain


@click.command()
@click.argument("channels", nargs=-1, metavar="[CHANNEL]...")
@project_option
def notify(channels: tuple[str, ...], folder: Path) -> None:
    """Send a test alert to every channel, or to those named.

    \b
    Examples:
      liftwatch notify
      liftwatch notify slack
    """
    from liftwatch.flows.deliver import send_test

    failures = []
    for name, error in send_test(folder, channels).items():
        if error:
            failures.append(f'the test alert did not reach channel "{name}": {error}.')
        else:
            click.echo(plain(f"Sent a test alert to {name}."))
    if failures:
        raise LiftwatchError("\n".join(failures))

import shlex
from pathlib import Path

import click

from liftwatch.terminal import plain


@click.command()
@click.argument(
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="liftwatch-demo",
    metavar="[DIR]",
)
def demo(folder: Path) -> None:
    """Make a project of simulated events, and watch it reach its verdicts.

    DIR (default: liftwatch-demo) must be new or empty. The runs go through the Prefect flow, on
    a temporary server.

    \b
    Examples:
      liftwatch demo
      liftwatch demo /tmp/shop
    """
    from liftwatch.demo import story
    from liftwatch.demo.playing import claim, play

    if waiting := claim(folder):
        for text in play(folder, waiting):
            click.echo(text)
    else:
        click.echo(
            f"{plain(str(folder))} already holds the demo, and stays as it is.\n"
            "To watch it again, delete that folder or name a new one."
        )
    click.echo("\n" + story.next_steps(plain(shlex.quote(str(folder)))))

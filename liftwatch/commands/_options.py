"""Options that several commands share."""

from pathlib import Path

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.priors.families import Prior, prior_from_table

project_option = click.option(
    "--project",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that holds liftwatch.toml (default: the current one).",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _read_prior(_ctx: click.Context, _param: click.Parameter, text: str | None) -> Prior | None:
    """A `prior` table as the project file writes it. The braces may be left out."""
    import tomllib

    if text is None:
        return None
    table = text.strip().removeprefix("prior").lstrip(" =")
    if table.isidentifier():
        return prior_from_table({"family": table})
    try:
        return prior_from_table(tomllib.loads(f"prior = {{{table.strip('{}')}}}")["prior"])
    except tomllib.TOMLDecodeError:
        raise UsageError(
            f"--prior: {text!r} is not a TOML table. Write it as in the project file, in "
            """quotes: --prior '{ family = "normal", sd = 0.1 }'"""
        ) from None


prior_option = click.option(
    "--prior",
    callback=_read_prior,
    metavar="TABLE",
    help="The prior on the effect, as in the project file: 'sd = 0.1', 'within = 0.1', horseshoe.",
)

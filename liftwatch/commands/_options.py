"""Options that several commands share."""

from pathlib import Path

import click

project_option = click.option(
    "--project",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that holds liftwatch.toml (default: the current one).",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

"""Options, and types of option, that several commands share.

Every command loads this module, so it imports the statistics only to read a prior.
"""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.errors import UsageError

IMAGES = (".png", ".svg", ".pdf")

project_option = click.option(
    "--project",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that holds liftwatch.toml (default: the current one).",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _prior(text: str) -> object:
    """A `prior` table as the project file writes it. The braces may be left out."""
    from liftwatch.analysis.priors.families import prior_from_table

    table = text.strip().removeprefix("prior").lstrip(" =")
    if table.isidentifier():
        return prior_from_table({"family": table})
    try:
        return prior_from_table(tomllib.loads(f"prior = {{{table.strip('{}')}}}")["prior"])
    except tomllib.TOMLDecodeError:
        raise UsageError(
            f"{text!r} is not a TOML table. Write it as in the project file, in "
            """quotes: --prior '{ family = "normal", sd = 0.1 }'"""
        ) from None


prior_option = click.option(
    "--prior",
    type=_prior,
    metavar="TABLE",
    help="The prior on the effect, as in the project file: 'sd = 0.1', 'within = 0.1', horseshoe.",
)


def number(least: float, most: float, hint: str = "") -> Callable[[str], float]:
    """An option type that also reads 5%, 100,000 and 1e5."""

    def number(text: str) -> float:
        digits = re.sub(r"\s*%", "e-2", str(text).strip())
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", digits):
            digits = digits.replace(",", "")
        with suppress(ValueError):
            if least <= float(digits) <= most:
                return float(digits)
        raise click.BadParameter(f"{text!r} is not a number from {least:,} to {most:,}.{hint}")

    return number


def share(least: float = 1e-6, most: float = 0.999999) -> Callable[[str], float]:
    return number(least, most, " Write 5% or 0.05 for five percent.")


def output_file(*suffixes: str) -> Callable[[str], Path]:
    """An option type for a file to write, so that a wrong one is refused before any work."""

    def file(text: str) -> Path:
        path: Path = click.Path(dir_okay=False, path_type=Path)(text)
        if path.suffix.lower() not in suffixes:
            choices = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
            raise click.BadParameter(f"it must end in {choices}, not {path.name!r}.")
        if not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {path.parent}. Make it first.")
        return path

    return file


def save_picture(chart: Any, path: Path) -> None:
    form = path.suffix.lower().removeprefix(".")
    chart.save(path, format=form, scale_factor=2 if form == "png" else 1)

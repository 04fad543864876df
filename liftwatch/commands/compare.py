"""`liftwatch compare`: one look from counts, with no project."""

import json
import re
from string import ascii_uppercase
from typing import Any

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import json_option, prior_option, share

_COUNT = r"\s*([0-9]{1,3}(?:[,_][0-9]{3}){1,6}|[0-9]{1,21}|[0-9]{1,3}[eE][0-9]{1,2})\s*"
_ARM = re.compile(rf"(?:(.+)=)?{_COUNT}/{_COUNT}")


def _beta(text: str) -> tuple[float, float]:
    from liftwatch.analysis.priors.families import beta_from_setting

    if text.isalpha():
        return beta_from_setting(text.lower())
    try:
        setting = [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise UsageError("write uniform, jeffreys or two numbers such as 2,40.") from None
    return beta_from_setting(setting)


@click.command()
@click.argument("arms", nargs=-1, required=True, metavar="CONVERTERS/UNITS...")
@click.option(
    "--margin",
    type=share(0),
    default="5%",
    show_default=True,
    help="Also give each treatment's chance of being no more than this much worse.",
)
@prior_option
@click.option(
    "--conjugate-prior",
    type=_beta,
    show_default="uniform",
    metavar="BETA",
    help="uniform, jeffreys, or A,B for Beta(A, B).",
)
@click.option(
    "--better",
    type=click.Choice(["higher", "lower"]),
    default="higher",
    show_default=True,
    help="Which direction is good.",
)
@json_option
def compare(arms: tuple[str, ...], margin: float, as_json: bool, **model: Any) -> None:
    """Compare conversion counts, with no project.

    Give each arm as converters/units, the control first. Shows the shrunk, conjugate and
    naive estimates beside the z, t, χ², G and Fisher tests.

    \b
    Examples:
      liftwatch compare 245/518 240/482
      liftwatch compare old=50/10000 red=70/10000 blue=62/10000 --margin 2%
      liftwatch compare 130/4000 98/4000 --better lower --prior 'sd = 0.1' --json
    """
    from liftwatch.analysis.comparison import Comparison
    from liftwatch.analysis.design import Model
    from liftwatch.commands._compare_text import as_text, split_warning

    given = {key: value for key, value in model.items() if value}
    comparison = Comparison(_read_arms(arms), Model("conversion", **given), margin)
    click.echo(json.dumps(comparison.rows(), indent=2) if as_json else as_text(comparison))
    if not comparison.fits_an_equal_split:
        click.echo(f"\nWarning: {split_warning(comparison)}", err=True)


def _read_arms(texts: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    from liftwatch.analysis.design import MAX_ARMS, MAX_UNITS

    if not 2 <= len(texts) <= MAX_ARMS:
        raise UsageError(
            f"give 2 to {MAX_ARMS} arms, the control first, as in: "
            "liftwatch compare 245/518 240/482"
        )
    letters = [*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase)]
    arms = {}
    for letter, text in zip(letters, texts, strict=False):
        if not (match := _ARM.fullmatch(text)):
            raise UsageError(
                f"{text!r} is not converters/units. Write two whole numbers, as in 245/518, "
                "1,139/24,600 or new=240/482."
            )
        name = (match[1] or letter).strip()
        converters, units = (float(count.replace(",", "")) for count in match.group(2, 3))
        if converters > units:
            raise UsageError(f"{text!r} has more converters than units. Converters come first.")
        if not 1 <= units <= MAX_UNITS:
            raise UsageError(f"{text!r}: an arm needs from 1 to {MAX_UNITS:,.0f} units.")
        if name in arms:
            raise UsageError(f"two arms are called {name!r}. Give each a name of its own.")
        arms[name] = converters, units
    return arms

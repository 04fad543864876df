"""A learned prior in plain words, and as lines for the project file."""

import math
from collections.abc import Sequence
from textwrap import fill

import tomlkit

from liftwatch.analysis import wording
from liftwatch.analysis.design import Rule
from liftwatch.analysis.priors import past
from liftwatch.analysis.priors.learning import DEFAULT_WORTH, Gain, Learned
from liftwatch.analysis.priors.past import Screening
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior
from liftwatch.terminal import plain, table

FEW = 30
_NAMES_SHOWN = 5
_GIVE_SPLIT = "If it was planned so, give each arm's share in a `split` column."
_WHERE_TO_PASTE = """\
# Paste under a new [experiments.NAME] in liftwatch.toml. Under [defaults] it
# would also change the experiments that are running.
"""


def prior_table(prior: Prior) -> dict[str, object]:
    return {"family": "mixture", "sd": list(prior.sd), "weights": list(prior.weights)}


def account(learned: Learned, screening: Screening) -> str:
    opening = [f"Learned from {_experiments(len(screening.kept))}.", *remarks(screening)]
    paragraphs = (
        "\n".join(map(_wrap, opening)),
        _sizes(learned.prior),
        _wrap(_gain(learned.gain)),
        _wrap(
            f"A max_risk of {wording.threshold(learned.max_risk)} is to effects of this size what "
            f"the default {wording.threshold(Rule.max_risk)} is to the default prior. Try both "
            "settings with `liftwatch plan`."
        ),
        _lines_to_paste(learned),
    )
    return "\n\n".join(paragraphs)


def remarks(screening: Screening) -> list[str]:
    """What was left out or taken on trust."""
    found = [
        f"Skipped {_experiments(len(names))} with {reason}: {_some(names)}."
        + (f" {_GIVE_SPLIT}" if reason == past.UNPLANNED_MISMATCH else "")
        for reason, names in screening.skipped.items()
    ]
    if 0 < len(screening.kept) < FEW:
        found.append(
            f"With so few experiments the fit leans on the default prior, which counts as "
            f"{DEFAULT_WORTH} large ones. Learn again when you have {FEW} or more."
        )
    return found


def _sizes(prior: Prior) -> str:
    rows = (
        [label, *(_range(each, share) for each in (prior, DEFAULT_PRIOR))]
        for label, share in {"half": 0.5, "4 in 5": 0.8, "19 in 20": 0.95}.items()
    )
    return table(["true lifts", "learned prior", "default prior"], rows)


def _range(prior: Prior, share: float) -> str:
    size = prior.within(share)
    return wording.interval(math.expm1(-size), math.expm1(size))


def _gain(gain: Gain | None) -> str:
    if gain is None:
        return "There are too few experiments to cross-validate it."
    figure = (
        f"Cross-validated gain over the default: {gain.mean:+z.3f} ± {gain.error:.3f} in log "
        "likelihood per experiment."
    )
    if not gain.is_clear:
        return f"{figure} That is no clear gain, so you may as well keep the default."
    return (
        f"{figure} An experiment that it has not seen is typically {math.expm1(gain.mean):.1%} "
        "likelier under this prior."
    )


def _lines_to_paste(learned: Learned) -> str:
    prior = tomlkit.inline_table()
    prior.update(prior_table(learned.prior))
    lines = tomlkit.document()
    lines.add("prior", prior).add(tomlkit.key(["rule", "max_risk"]), learned.max_risk)
    return _WHERE_TO_PASTE + lines.as_string().rstrip()


def _experiments(count: int) -> str:
    return f"{wording.count(count)} experiment{'' if count == 1 else 's'}"


def _some(names: Sequence[str]) -> str:
    shown = [plain(name) for name in names[:_NAMES_SHOWN]]
    rest = len(names) - len(shown)
    return wording.listed([*shown, f"{rest:,} more"] if rest else shown)


def _wrap(text: str) -> str:
    return fill(text, 88, break_long_words=False, break_on_hyphens=False)

"""The numbers cannot mean what the metric says."""

from collections.abc import Iterator

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts, Finding

_CODES = {
    "$": "usd cad aud nzd sgd hkd mxn brl",
    "us$": "usd",
    "r$": "brl",
    "€": "eur",
    "£": "gbp",
    "¥": "jpy cny",
    "₹": "inr",
    "₩": "krw",
    "kr": "sek nok dkk",
    "zł": "pln",
    "kč": "czk",
}
_ENOUGH_UNITS = 100


def false_totals(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        source = facts.sources[metric]
        for date in facts.labels("overfull_period", metric):
            what = f'In source "{source}", the totals of {date} do not fit their units.'
            remedy = "Correct that row in a new file. If units return, export cumulative totals."
            yield Finding(what, remedy, metric, source)
        if facts.labels("falling_totals", metric):
            what = f'The counts of source "{source}" often fall, as running totals cannot.'
            yield Finding(what, "Check `cumulative`.", metric, source)


def all_converted(facts: Facts) -> Iterator[Finding]:
    metric, arms = facts.design.primary, facts.design.arms
    totals = facts.raw[metric][0]
    full = totals.total >= totals.n.clip(_ENOUGH_UNITS) * facts.design.models[metric].kind.ceiling
    if full.any():
        yield Finding(
            f"Every unit of {wording.listed([arms[arm] for arm in full.nonzero()[0]])} has "
            f"converted on {metric}, as when the exposure itself counts or only converters enrol.",
            "Check the metric's `where`, and which rows are the exposures.",
            metric,
            facts.sources[metric],
        )


def mixed_currencies(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        marks = facts.labels("currency", metric)
        meanings = [{mark, *_CODES.get(mark, "").split()} for mark in marks]
        if marks and not set.intersection(*meanings):
            yield Finding(
                f"{metric} adds up amounts in different currencies: "
                f"{wording.listed([mark.upper() for mark in marks[:5]])}.",
                "Convert them to one currency, or pick one by `where`.",
                metric,
                facts.sources[metric],
            )


CHECKS = [false_totals, all_converted, mixed_currencies]

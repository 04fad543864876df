"""The data read two ways, and no key says which."""

from collections.abc import Iterator

from liftwatch.analysis.decision.doubts.facts import Facts, Finding


def sum_or_average(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        several = facts.total("id_kind", metric) > facts.total("id_kind", metric, "units")
        if several and facts.labels("unexplained_sum", metric):
            yield Finding(
                f"{metric} adds up each unit's values, so more rows pass for larger values.",
                'Set per = "row" on the metric for the average row, or per = "unit" for the sum.',
                metric,
                facts.sources[metric],
            )


def running_totals(facts: Facts) -> Iterator[Finding]:
    for metric in facts.metrics:
        if facts.labels("rising_totals", metric):
            source = facts.sources[metric]
            yield Finding(
                f'The counts of source "{source}" have never fallen. If they are running totals, '
                "adding them up counts each unit many times.",
                "Set the source's `cumulative` to true if they are, or else to false.",
                metric,
                source,
            )


def stray_files(facts: Facts) -> Iterator[Finding]:
    for metric, source in facts.feeds:
        for problem in facts.counts("stray_file", None, source).labels:
            yield Finding(problem, "", metric, source)


CHECKS = [sum_or_average, running_totals, stray_files]

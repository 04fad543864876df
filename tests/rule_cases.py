"""Small experiments written as counts, for the tests of the rule."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from liftwatch.analysis import trajectory
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.design import Design, Model, Rule
from liftwatch.analysis.totals import Enrolment, Totals

DAY = 86_400


def counts(text):
    """One look from "50/1000 70/1000"."""
    converters, units = zip(*(map(float, arm.split("/")) for arm in text.split()), strict=True)
    return Totals.from_counts([units], [converters])


def values(*arms):
    """One look from each arm's values per unit."""
    arms = [np.asarray(arm, float) for arm in arms]
    sums = (len, np.count_nonzero, np.sum, lambda x: len(x) * x.var(), lambda x: abs(x).sum())
    return Totals(*(np.array([[add(arm) for arm in arms]], float) for add in sums))


def experiment(primary, *, guardrail=None, days=None, several=0, shares=None, model=None, **rule):
    """The arguments of `analyse`: arms A, B, ..., the metric `bought`, and perhaps `stayed`."""
    totals = {"bought": counts(primary) if isinstance(primary, str) else primary}
    models = {"bought": model or Model()}
    looks, arms = totals["bought"].n.shape
    if guardrail:
        totals["stayed"], models["stayed"] = counts(guardrail), Model()
    design = Design(
        arms=tuple("ABCDEFGHIJ"[:arms]),
        shares=shares or (1 / arms,) * arms,
        models=models,
        primary="bought",
        guardrails={"stayed": 0.01} if guardrail else {},
        rule=Rule(**rule),
    )
    elapsed = None if days is None else np.broadcast_to(days, looks) * float(DAY)
    return design, Enrolment(totals["bought"].n, np.full(looks, float(several)), elapsed), totals


def analyse(*arguments, **named):
    """With its tables as frames, in which NaN is null as it is in the store."""

    def column(values):
        if values.dtype == object:
            return pl.Series(values.tolist(), dtype=pl.String)
        return pl.Series(values, nan_to_null=True)

    tables = vars(trajectory.analyse(*arguments, **named)).values()
    return trajectory.Tables(*(pl.DataFrame({k: column(v) for k, v in t.items()}) for t in tables))


def open_look(primary, *, past_mismatch=None, **settings):
    design, enrolment, totals = experiment(primary, **settings)
    tables = analyse(design, enrolment, totals)
    return OpenLook(
        "checkout",
        design,
        tables.arms.to_dicts(),
        tables.trajectory.to_dicts(),
        **tables.looks.row(0, named=True),
        as_of=datetime(2026, 3, 9, 14, 30, tzinfo=UTC),
        in_several_arms=int(enrolment.in_several_arms[0]),
        past_mismatch=past_mismatch,
    )

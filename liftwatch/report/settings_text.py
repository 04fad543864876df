"""The settings that an experiment's looks were made with, defaults included."""

import json
import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from liftwatch.analysis import wording
from liftwatch.analysis.priors.families import prior_from_table
from liftwatch.storage.results.overview import Overview

_OF_ENROLMENT = (
    *("source", "where", "start", "end", "phases"),
    *("segments", "adjust", "history", "covariates"),
)


def settings(overview: Overview) -> list[tuple[str, str]]:
    """Labels, each with its keys as the project file spells them."""
    design = overview.design
    written = json.loads(overview.experiment["settings"])
    experiment = overview.definition.experiment
    shares = zip(design.arms, map(wording.percent, design.shares), strict=True)
    enrolment = {
        key: written["experiment"][key] for key in _OF_ENROLMENT if key in written["experiment"]
    }
    thresholds = {
        key: _duration(value) if isinstance(value, timedelta) else value
        for key, value in experiment.rule
    }
    return [
        ("Arms", ", ".join(f"{arm} {share}" for arm, share in shares)),
        ("Enrolment", _keys(enrolment | {"look_every": experiment.look_every})),
        ("Rule", _keys(thresholds)),
        *(
            (f"Metric {name}", _keys(table))
            for name, table in written["experiment"]["metrics"].items()
        ),
        ("Prior", _prior(experiment.prior)),
        ("Conjugate prior", _value(experiment.conjugate_prior)),
        *((f"Source {name}", _keys(table)) for name, table in written["sources"].items()),
        ("Fingerprint", overview.experiment["fingerprint"]),
    ]


def _prior(table: Mapping[str, Any] | None) -> str:
    size = wording.percent(math.expm1(prior_from_table(table).within(0.95)))
    name = "the default mixture" if table is None else _value(table)
    return f"{name}: 19 in 20 true lifts are smaller than {size}"


def _duration(span: timedelta) -> str:
    return f"{span / timedelta(days=1):g}d"


def _keys(table: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_value(value)}" for key, value in table.items())


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {_keys(value)} }}"
    return json.dumps(value, ensure_ascii=False)

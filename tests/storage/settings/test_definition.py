"""A changed key recomputes what it affects, and no more."""

from copy import deepcopy

import pytest

from liftwatch.analysis.metrics import KINDS, table_of
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Experiment, Rule, Settings, Source

METRICS = {
    "conversion": {"type": "conversion"},
    "revenue": {"type": "revenue", "value": "v"},
    "mean": {"type": "mean", "value": "v"},
    "ratio": {"type": "ratio", "numerator": "mean", "denominator": "mean"},
    "quantile": {"type": "quantile", "q": 0.5},
}
DOCUMENT = {
    "sources": {"s": {}, "other": {}},
    "experiments": {"e": {"source": "s", "arms": ["A", "B"], "rule": {}, "metrics": METRICS}},
}
NORMAL = {"family": "normal"}
# fmt: off
RECOUNT = {
    "unit": "u", "arm": "a", "time": "t", "id": "i", "timezone": "Asia/Tokyo", "time_format": "%d",
    "delimiter": ";", "decimal": ",", "encoding": "cp1251", "sheet": "x", "rows": "events",
    "count": "n", "cumulative": False, "source": "other", "where": {"a": 1}, "arms": ["B", "A"],
    "cursor": "at", "split": [1, 2], "look_every": 5, "start": "2026-01-01", "end": "2026-01-01",
    "metrics": {"conversion": METRICS["conversion"]}, "value": "w", "window": "1d", "cap": 5,
    "squares": "q", "converters": "c", "per": "unit", "after": "mean", "minus": "mean", "q": 0.9,
    "numerator": "revenue", "denominator": "revenue", "products": "p",
    "phases": [{"from": "2026-01-01", "split": [1, 1]}], "adjust": False, "history": "1d",
    "covariates": ["age"], "segments": ["browser"], "alias": "login", "through": "other",
    "ignore": ["email"],
}
ESTIMATE_AGAIN = {
    "primary": "mean", "prior": NORMAL, "conjugate_prior": "jeffreys", "accept": ["feed"],
    "rule": {"min_units": 1}, "max_risk": 0.001, "min_chance": 0.6, "min_units": 1,
    "min_converters": 1, "min_duration": "1d", "max_duration": "1d", "better": "lower",
    "guardrail": False,
}
# fmt: on
NOTHING = {"path": "elsewhere", "on_rewrite": "add", "stale_after": "1d"}
NOTHING |= {"description": "x", "owner": "x", "timeout": "1s"}
NOTHING |= {"database": "duckdb:///a", "query": "from a", "lookback": "2h"}
TABLES = {
    ("sources", "s"): Source,
    ("experiments", "e"): Experiment,
    ("experiments", "e", "rule"): Rule,
    **{("experiments", "e", "metrics", name): table_of(name) for name in KINDS},
}


def fingerprints(document):
    definition = Definition.of("e", Settings.model_validate(document), document)
    return definition.counting_fingerprint, definition.fingerprint


def changed_by(path, key, value):
    table = document = deepcopy(DOCUMENT)
    for part in path:
        table = table[part]
    table[key] = value
    return [a != b for a, b in zip(fingerprints(DOCUMENT), fingerprints(document), strict=True)]


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path[-1])
def test_every_key_recomputes_what_it_affects(path):
    for key in TABLES[path].model_fields.keys() - {"type"}:
        expected = [key in RECOUNT, key not in NOTHING]
        assert changed_by(path, key, (RECOUNT | ESTIMATE_AGAIN | NOTHING)[key]) == expected, key


def test_a_type_recounts_and_the_order_of_metrics_chooses_the_primary_one():
    experiment = ("experiments", "e")
    assert changed_by((*experiment, "metrics", "mean"), "type", "revenue") == [True, True]
    assert changed_by(experiment, "metrics", dict(reversed(METRICS.items()))) == [False, True]
    assert changed_by(experiment, "look_every", 1000) == [False, False]

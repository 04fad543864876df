"""Mistakes in the project file are named with their line, key and remedy."""

import pytest

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.settings.project_file import load_settings

GOOD = """\
[sources.seen]
path = "seen.csv"
unit = "user"
arm = "arm"
time = "at"

[experiments.e]
source = "seen"
arms = ["A", "B"]

[experiments.e.metrics.m]
type = "conversion"
value = "bought"
"""


def load(folder, text):
    (folder / "liftwatch.toml").write_text(text, encoding="utf-8-sig")
    return load_settings(folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("unit =", "units =", 'line 3: sources.seen.units: unknown key. Did you mean "unit"?'),
        ("[sources.", "[source.", 'Did you mean "sources"?'),
        ('source = "seen"', 'source = "sen"', 'line 8: experiments.e.source: there is no "sen"'),
        ('["A", "B"]', '["A"]', "line 9: experiments.e.arms"),
        ('["A", "B"]', '[1, "1"]', "name each arm once"),
        ('"B"]', '"B"]\nsplit = [1]', "one share for each of the 2 arms"),
        ('"B"]', '"B"]\nsplit = [1, nan]', "line 10: experiments.e.split"),
        ('"B"]', '"B"]\nlook_every = true', "line 10: experiments.e.look_every"),
        ('"B"]', '"B"]\nprimary = "n"', 'Did you mean "m"?'),
        ('"B"]', '"B"]\nrule = { min_duration = 7 }', 'such as "90s"'),
        ('"B"]', '"B"]\nrule = { min_chance = 95 }', "less than 1"),
        ('"B"]', '"B"]\nprior = { family = "norml", sd = 1 }', '"normal"'),
        ('"B"]', '"B"]\nstart = 2026-03-02\nend = "2026-03-01"', "before `start`"),
        ('"at"', '"at"\ntimezone = "Berlin"', 'Did you mean "Europe/Berlin"?'),
        ('arm = "arm"\n', "", "name the `arm` column"),
        ('value = "bought"', "", "every exposure would count as converted"),
        ('"conversion"', '"sum"', "'mean', 'ratio' or 'quantile'"),
        ('"bought"', '"bought"\n[defaults]\nlook_evry = 5', "line 15"),
        ('"bought"', '"bought"\n[alerts.team]\nkinds = ["ship"]', "either `webhook` or `url`"),
        ('"bought"', '"bought"\n[schedule]\nevry = "1m"', 'Did you mean "every"?'),
        ('"bought"', '"bought', "line 13"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(UsageError) as error:
        load(tmp_path, GOOD.replace(old, new))
    assert "liftwatch.toml" in str(error.value) and message in str(error.value)


def test_all_mistakes_come_at_once_and_show_no_secret(tmp_path):
    text = GOOD.replace('"B"]', '"B"]\nprimary = "n"\nlook_evry = 1')
    with pytest.raises(UsageError, match="3 mistakes") as error:
        load(tmp_path, text + '[alerts.team]\nwebhook = ["https://example.com/SECRET"]')
    assert "SECRET" not in str(error.value)


def test_defaults_merge_into_each_experiment(tmp_path):
    defaults = """
        [defaults]
        look_every = 5
        rule = { max_risk = 0.001, min_units = 7 }
        metrics.guard = { type = "mean", guardrail = 0.01 }
    """
    text = GOOD.replace('"B"]', '"B"]\nrule = { min_units = 9 }') + defaults
    experiment = load(tmp_path, text).experiments["e"]
    design = experiment.design
    assert (experiment.look_every, design.rule.max_risk, design.rule.min_units) == (5, 0.001, 9)
    assert (design.primary, design.guardrails) == ("m", {"guard": 0.01})

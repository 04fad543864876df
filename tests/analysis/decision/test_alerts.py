import json
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from rule_cases import open_look, values

from liftwatch.analysis.decision.alerts import Standing, review
from liftwatch.analysis.design import Model

WINNER, LOSER, OPEN = "955/24343 1139/24600", "8502/44700 8279/45489", "500/10000 510/10000"
LEVEL = "500000/1000000 500000/1000000"
FINE, HURT = "9000/24343 9100/24600", "9000/24343 8100/24600"


class Outbox:
    """Keeps alerts as a store would, and checks that a second review adds nothing."""

    def __init__(self):
        self.alerts, self.standing = [], {}

    def see(self, primary, stale_for=None, **settings):
        return self.review(open_look(primary, **settings), stale_for)

    def review(self, look, stale_for=None):
        drafts, silent = review(look, list(self.standing.values()), stale_for)
        for id in silent:
            del self.standing[id]
        for draft in drafts:
            self.alerts.append(draft)
            for id in draft.ends:
                del self.standing[id]
            evidence = json.loads(json.dumps(draft.evidence, allow_nan=False))
            if draft.stands:
                id = f"checkout-{len(self.alerts)}"
                self.standing[id] = Standing(id, draft.kind, draft.arm, evidence)
        assert review(look, list(self.standing.values()), stale_for) == ([], [])
        return [" ".join(filter(None, (draft.kind, draft.arm))) for draft in drafts]

    @property
    def message(self):
        return self.alerts[-1].message


@pytest.fixture
def outbox():
    return Outbox()


def with_numbers(primary, verdict, arm=None, *, look=None, regret=None, **estimates):
    """A real look, with the last arm's stored numbers put exactly where a test needs them."""
    real = replace(open_look(primary), verdict=verdict, verdict_arm=arm, **(look or {}))
    real.trajectory[-1].update({f"shrunk_{name}": value for name, value in estimates.items()})
    for row, value in zip(real.arms, regret or (), strict=False):
        row["regret"] = value
    return real


def test_a_ship_alert_says_what_to_do_with_the_stored_numbers(outbox):
    assert outbox.see(WINNER) == ["ship B"]
    assert outbox.message.startswith("checkout: Ship B")
    for part in ("+15.4%", "+4.3% to +26.8%", "+18.0%", "99.6%", "48,943 units", "03-09 14:30 UTC"):
        assert part in outbox.message
    [row] = outbox.alerts[0].evidence["trajectory"]
    assert row["shrunk_lift"] == pytest.approx(0.1541, abs=2e-4)


@pytest.mark.parametrize("look", [WINNER, LOSER, LEVEL])
def test_every_decision_carries_a_past_mismatch(outbox, look):
    outbox.see(look, past_mismatch="The split was off on 3 July.")
    assert "The split was off on 3 July." in outbox.message


@pytest.mark.parametrize("look", ["0/0 0/0", "0/999 0/999", OPEN, "30/99 0/99 30/99"])
def test_undecided_looks_raise_nothing(outbox, look):
    assert outbox.see(look) == []


def test_lower_is_better_and_a_missing_lift_read_rightly(outbox):
    noise = np.tile([-1.0, 1.0], 2000)
    assert outbox.see(values(noise, noise - 0.3), model=Model("mean", better="lower")) == ["ship B"]
    assert "Difference of B in bought (lower is better): -0.29" in outbox.message
    assert "the naive figure is -0.300" in outbox.message


@pytest.mark.parametrize(
    ("first", "inside", "beyond"),
    [
        (WINNER, {"prob": 0.901}, {"prob": 0.899}),
        (WINNER, {"risk": 0.0049}, {"risk": 0.0051}),
        (LOSER, {"prob": 0.099}, {"prob": 0.101}),
        (LOSER, {"regret": [0.0049]}, {"regret": [0.0051]}),
        (LEVEL, {"regret": [0.0024, 0.0024]}, {"regret": [0.0026, 0]}),
        (LEVEL, {"regret": [0.0024, 0.0024]}, {"regret": [0, 0.0026]}),
        ("50/1000 50/1300", {"look": {"srm_p": 0.009}}, {"look": {"srm_p": 0.011}}),
    ],
)
def test_an_alert_stands_until_its_evidence_has_clearly_moved(outbox, first, inside, beyond):
    [raised] = outbox.see(first)
    assert outbox.review(with_numbers(first, "continue", **inside)) == []
    assert outbox.see(first) == []
    [ended] = outbox.review(with_numbers(first, "continue", **beyond))
    assert ended.startswith("retracted")
    assert "Alert checkout-1 " in outbox.message
    assert not outbox.standing
    assert outbox.see(first) == [raised]


def test_a_verdict_that_hovers_at_its_threshold_raises_one_alert(outbox):
    looks = [open_look(f"500/10000 {converters}/10000") for converters in (603, 613) * 5]
    assert [look.verdict for look in looks] == ["continue", "ship"] * 5
    assert [alert for look in looks for alert in outbox.review(look)] == ["ship B"]


def test_a_different_decision_supersedes_without_a_retraction(outbox):
    seen = [outbox.see(look) for look in (LEVEL, WINNER, LOSER, LEVEL)]
    assert seen == [["tie"], ["ship B"], ["keep_control A"], ["tie"]]
    assert "replaces alert checkout-3" in outbox.message
    assert list(outbox.standing) == ["checkout-4"]


def test_a_tiny_win_does_not_alternate_with_a_tie(outbox):
    tie = with_numbers(LEVEL, "tie", prob=0.949)
    ship = with_numbers(LEVEL, "ship", "B", prob=0.951)
    seen = [outbox.review(look) for look in (tie, ship, tie, ship)]
    assert seen == [["tie"], ["ship B"], [], []]


@pytest.mark.parametrize("min_chance", [0.95, 0.5])
def test_two_winners_do_not_alternate_until_one_is_clearly_best(outbox, min_chance):
    looks = [f"500/10000 {b}/10000 {c}/10000" for b, c in ((660, 650), (650, 660), (650, 800))]
    seen = [outbox.see(look, min_chance=min_chance) for look in looks]
    assert seen == [["ship B"], [], ["ship C"]]


def test_a_better_arm_that_a_guardrail_blocks_does_not_unseat_the_winner(outbox):
    settings = {"guardrail": "5000/9999 5100/9999 4000/9999"}
    assert outbox.see("500/10000 650/10000 850/10000", **settings) == ["ship B", "harm C"]
    assert outbox.see("500/10000 650/10000 850/10000", days=1, **settings) == []


def test_faulty_enrolment_overrides_a_decision_and_holds_back_the_next(outbox):
    outbox.see(WINNER)
    assert outbox.see(WINNER, shares=(0.6, 0.4)) == ["invalid"]
    assert outbox.alerts[-1].ends == ("checkout-1",)
    assert outbox.review(with_numbers(WINNER, "ship", "B", look={"srm_p": 0.005})) == []
    assert outbox.see(WINNER) == ["ship B"]
    assert list(outbox.standing) == ["checkout-3"]


def test_units_in_several_arms_must_fall_to_half_the_limit(outbox):
    seen = [outbox.see(OPEN, several=several) for several in (2100, 1900, 2100, 1100, 900)]
    assert seen == [["invalid"], [], [], [], ["retracted"]]


def test_only_the_fault_that_raised_invalid_holds_it_up(outbox):
    assert outbox.see(OPEN, shares=(0.6, 0.4), several=1500) == ["invalid"]
    assert outbox.see(OPEN, several=1500) == ["retracted"]
    assert outbox.see(OPEN, shares=(0.6, 0.4)) == ["invalid"]
    assert outbox.see(OPEN, several=2100) == ["invalid"]
    assert "several arms" in outbox.message


def test_one_bad_treatment_of_several_is_harm(outbox):
    bad = "500/10000 510/10000 300/10000"
    assert outbox.see(bad) == ["harm C"]
    assert "Consider stopping C" in outbox.message
    assert outbox.review(with_numbers(bad, "continue", prob=0.099)) == []
    assert outbox.review(with_numbers(bad, "continue", prob=0.101)) == ["retracted C"]
    assert outbox.see(bad, shares=(0.5, 0.25, 0.25)) == ["invalid"]


def test_a_guardrail_raises_harm_only_when_clearly_worse_and_over_its_value(outbox):
    for min_chance in (0.95, 0.5):
        unsure = {"guardrail": "25/10000 25/10000", "min_chance": min_chance, "days": 1}
        assert outbox.see(OPEN, **unsure) == []
    assert outbox.see(OPEN, guardrail="5000000/1e7 4980000/1e7") == []
    assert outbox.see(WINNER, guardrail=HURT) == ["harm B"]
    assert "stayed" in outbox.message
    assert outbox.see(WINNER, guardrail=FINE) == ["ship B", "retracted B"]


def test_ship_is_retracted_when_its_guardrail_is_clearly_broken(outbox):
    assert outbox.see(WINNER, guardrail=FINE) == ["ship B"]
    assert outbox.see(WINNER, guardrail="9000/24343 8880/24600") == []
    assert outbox.see(WINNER, guardrail=HURT) == ["retracted B", "harm B"]


def test_alerts_about_what_the_project_file_dropped_are_retracted(outbox):
    assert outbox.see("500/9999 505/9999 800/9999", guardrail="900/999 700/999 930/999") == [
        "ship C",
        "harm B",
    ]
    assert outbox.see(OPEN) == ["retracted C", "retracted B"]
    assert "C is no longer a treatment" in outbox.alerts[-2].message
    assert "stayed is no longer watched" in outbox.message


def test_keep_control_ends_when_another_arm_becomes_the_control(outbox):
    look = open_look(OPEN)
    [draft], _ = review(look, [Standing("checkout-1", "keep_control", "old", {})], None)
    assert "old is no longer the control" in draft.message


def test_stale_is_raised_once_and_ends_silently(outbox):
    assert outbox.see(WINNER, stale_for=timedelta(days=3)) == ["ship B", "stale"]
    assert "for 3 days" in outbox.message
    assert outbox.see(WINNER, stale_for=timedelta(days=4)) == []
    assert outbox.see(WINNER) == []
    assert list(outbox.standing) == ["checkout-1"]


def test_an_empty_look_without_times_retracts_a_decision(outbox):
    for type in ("conversion", "revenue", "mean"):
        outbox.see(WINNER)
        look = open_look("0/0 0/0", model=Model(type))
        assert outbox.review(replace(look, as_of=None)) == ["retracted B"]


def test_alerts_import_no_array_library():
    code = (
        "import sys, liftwatch.analysis.decision.alerts;"
        "print({'numpy', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

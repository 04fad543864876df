"""Runs every check over the open look, and holds a decision that one of them doubts."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import get_args

from liftwatch.analysis.decision.doubts import DoubtName
from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.open_look import DECISIONS, Doubt, OpenLook


@dataclass(frozen=True)
class Review:
    doubts: list[Doubt]
    notes: list[Doubt]
    """Faults in the data of metrics that do not decide."""
    hold: str | None
    """The reason for `hold`, if the look's decision is held."""


def review(facts: Facts) -> Review:
    doubts: dict[str, Doubt] = {}
    notes: dict[str, Doubt] = {}
    deciding = (None, *facts.design.deciding, *facts.design.parts)
    for name in get_args(DoubtName):
        for finding in _findings(name, facts):
            text = f"{finding.what} {finding.remedy}".strip()
            doubt = Doubt(name, finding.metric, finding.source, name in facts.design.accepted, text)
            matters = finding.on_any_metric or finding.metric in deciding
            (doubts if matters else notes).setdefault(text, doubt)  # metrics share their sources
    holding = [doubt.text for doubt in doubts.values() if not doubt.accepted]
    is_held = holding and facts.look.verdict in DECISIONS
    return Review(
        list(doubts.values()),
        [note for text, note in notes.items() if text not in doubts],
        " ".join([f"Do not act yet. {_favoured(facts.look)}", *holding]) if is_held else None,
    )


def _findings(name: DoubtName, facts: Facts) -> Iterator[Finding]:
    for check in import_module(f"{__package__}.{name}").CHECKS:
        yield from check(facts)


def _favoured(look: OpenLook) -> str:
    arm, control, metric = look.leader.arm, look.design.arms[0], look.design.primary
    choice = {
        "ship": f"favour {arm} over {control}",
        "keep_control": f"favour {control} over {arm}",
        "tie": f"make {arm} as good as {control}",
    }[look.verdict]
    effect = look.effect(look.leader)
    size = f" (a lift of {effect.value('shrunk')})" if effect.relative else ""
    return f"The numbers {choice} on {metric}{size}, but that is in doubt."

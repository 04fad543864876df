"""The one list of the kinds of alert."""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    title: str
    claim: str
    """What its retraction says no longer holds."""
    tone: Literal["info", "warning", "failure"] = "info"
    is_verdict: bool = True


ALERT_KINDS = {
    "ship": Kind("Ship {arm}", "ship {arm}"),
    "keep_control": Kind("Keep {arm}", "keep {arm}"),
    "tie": Kind("Tie", "the arms are as good as equal"),
    "hold": Kind("Hold", "do not act yet", "warning"),
    "inconclusive": Kind("Inconclusive", "time is up"),
    "invalid": Kind("Invalid", "do not act on the results", "failure"),
    "harm": Kind("Harm in {arm}", "{arm} does harm", "failure", is_verdict=False),
    "stale": Kind("Stale", "", "warning", is_verdict=False),
    "retracted": Kind("Retracted", "", is_verdict=False),
}
AlertKind = Literal[*ALERT_KINDS]  # type: ignore[valid-type]
VERDICT_KINDS = [name for name, kind in ALERT_KINDS.items() if kind.is_verdict]

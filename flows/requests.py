"""What a run is asked to do, and what it reports back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from liftwatch.analysis.errors import UsageError


@dataclass(frozen=True)
class Request:
    experiments: tuple[str, ...] = ()
    """All of them if empty."""
    rebuild: bool = False
    """Count again from the stored events, and read no file."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """For the what-if `experiments[0]`: values by dotted key, as "rule.max_risk"."""
    reread: tuple[str, ...] = ()
    """The sources whose databases are to be read from the start."""

    @property
    def command(self) -> str:
        options = [f"--reread {source}" for source in self.reread]
        return " ".join(["rerun" if self.rebuild else "run", *self.experiments, *options])

    @classmethod
    def rerun(cls, experiment: str, overrides: Mapping[str, Any], name: str | None) -> "Request":
        if bool(overrides) != bool(name):
            raise UsageError(
                "a what-if needs both the settings to change (--set) and a name (--as)"
            )
        return cls((f"{experiment}@{name}" if name else experiment,), True, overrides)


@dataclass(frozen=True)
class RunResult:
    run: int
    files: int
    """Files loaded."""
    rows: int
    updated: dict[str, str]
    """What changed, by experiment."""
    alerts: list[dict[str, Any]]
    """Rows of the `alerts` view that this run raised."""
    problems: list[str]
    """Files, experiments and deliveries that failed while the rest was done."""
    misconfigured: bool = False
    """Whether one of the problems lies in the project file."""

    @property
    def ok(self) -> bool:
        return not self.problems


def utc_now() -> datetime:
    """Without a zone, like every stored time."""
    return datetime.now(UTC).replace(tzinfo=None)

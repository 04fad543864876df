"""One experiment with the sources it reads: all the settings that its results depend on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any, Self

from pydantic_core import to_jsonable_python

from liftwatch.analysis.design import Design
from liftwatch.analysis.keys import Affects
from liftwatch.analysis.metrics.kind import Value
from liftwatch.storage.settings.consistency import enrolment_span, instant
from liftwatch.storage.settings.tables import Experiment, Settings, Source

# Raise one when a release counts, or estimates, differently: stored looks are then redone.
_COUNTING_METHOD = 2
_ANALYSIS_METHOD = 2


@dataclass(frozen=True)
class Definition:
    name: str
    experiment: Experiment
    sources: Mapping[str, Source]
    text: str
    """The tables of the project file that it was read from, as JSON."""

    @classmethod
    def of(cls, name: str, settings: Settings, document: Mapping[str, Any]) -> Self:
        experiment = settings.experiments[name]
        links = (settings.sources[source].through for source in experiment.source_names)
        names = [*dict.fromkeys([*experiment.source_names, *filter(None, links)])]
        tables = {
            "experiment": document["experiments"][name],
            "sources": {source: _public(document["sources"][source]) for source in names},
        }
        sources = {source: settings.sources[source] for source in names}
        return cls(name, experiment, sources, json.dumps(tables, default=str))

    @classmethod
    @lru_cache(1024)  # the steps of a run each read the same ones
    def from_text(cls, name: str, text: str) -> Self:
        tables = json.loads(text)
        sources = {key: Source.model_validate(table) for key, table in tables["sources"].items()}
        return cls(name, Experiment.model_validate(tables["experiment"]), sources, text)

    @property
    def exposures(self) -> Source:
        return self.sources[self.experiment.source]

    @cached_property
    def design(self) -> Design:
        return self.experiment.design

    @cached_property
    def values(self) -> Mapping[str, tuple[Value, ...]]:
        return self.experiment.values

    @cached_property
    def waits(self) -> Mapping[str, int]:
        """By metric, the microseconds until a unit's windows have closed."""
        waits = {name: self.experiment.wait_of(name) for name in self.experiment.metrics}
        return {name: wait // timedelta(microseconds=1) for name, wait in waits.items()}

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The strata and the arms."""
        return len(self.experiment.phases) or 1, len(self.experiment.arms)

    @cached_property
    def span(self) -> tuple[datetime | None, ...]:
        return enrolment_span(self.experiment, self.exposures)

    @cached_property
    def phase_starts(self) -> list[datetime]:
        starts = (instant(phase.start, self.exposures) for phase in self.experiment.phases)
        return list(filter(None, starts))

    @cached_property
    def counting_fingerprint(self) -> str:
        """Changes with the settings that change the totals."""
        return self._digest(Affects.COUNTS, [_COUNTING_METHOD], sort_keys=True)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings that change any result; the metrics' order is one of them."""
        return self._digest(
            Affects.ESTIMATES, [_COUNTING_METHOD, _ANALYSIS_METHOD], sort_keys=False
        )

    def _digest(self, least: Affects, methods: list[int], *, sort_keys: bool) -> str:
        sources = {name: source.affecting(least) for name, source in self.sources.items()}
        covered = to_jsonable_python([methods, sources, self.experiment.affecting(least)])
        return hashlib.sha256(json.dumps(covered, sort_keys=sort_keys).encode()).hexdigest()[:16]


def _public(source: Mapping[str, Any]) -> dict[str, Any]:
    """A database's URL may hold a password, and no result depends on it."""
    return {key: "***" if key == "database" else value for key, value in source.items()}

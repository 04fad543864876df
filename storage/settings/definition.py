"""One experiment with the sources it reads: all the settings that its results depend on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from liftwatch.storage.settings.consistency import enrolment_span
from liftwatch.storage.settings.tables import Experiment, Settings, Source

# Raise one when a release counts, or estimates, differently: stored looks are then redone.
_COUNTING_METHOD = 2
_ANALYSIS_METHOD = 2

_COUNTED_BY = {
    **dict.fromkeys(["source", "where", "arms", "split", "look_every", "start", "end"], True),
    "metrics": {
        "__all__": {"type", "source", "value", "where", "window", "cap", "squares", "converters"}
    },
}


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
        names = experiment.source_names
        tables = {
            "experiment": document["experiments"][name],
            "sources": {source: document["sources"][source] for source in names},
        }
        sources = {source: settings.sources[source] for source in names}
        return cls(name, experiment, sources, json.dumps(tables, default=str))

    @classmethod
    def from_text(cls, name: str, text: str) -> Self:
        tables = json.loads(text)
        sources = {key: Source.model_validate(table) for key, table in tables["sources"].items()}
        return cls(name, Experiment.model_validate(tables["experiment"]), sources, text)

    @property
    def exposures(self) -> Source:
        return self.sources[self.experiment.source]

    @cached_property
    def span(self) -> tuple[datetime | None, ...]:
        return enrolment_span(self.experiment, self.exposures)

    @cached_property
    def counting_fingerprint(self) -> str:
        """Changes with the settings that change the totals."""
        sources = {
            name: source.model_dump(exclude={"path", "on_rewrite"}, exclude_defaults=True)
            for name, source in self.sources.items()
        }
        counted = self.experiment.model_dump(include=_COUNTED_BY, exclude_defaults=True)  # type: ignore[arg-type]
        return _digest(_COUNTING_METHOD, sources, counted)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings that change any result."""
        per = [metric.per for metric in self.experiment.metrics.values()]
        return _digest(_ANALYSIS_METHOD, self.counting_fingerprint, self.experiment.design, per)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:16]

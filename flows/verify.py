"""Audits an experiment: its stored looks against a rebuild, and chosen ones against NUTS."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from liftwatch.analysis.audit import Audit, audit_look
from liftwatch.analysis.design import Design
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.totals import Floats
from liftwatch.flows.dispatch.processes import Processes
from liftwatch.flows.look import bring_up_to_date
from liftwatch.storage.lock import project_lock
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.totals import published_definition, published_looks
from liftwatch.storage.state import experiments
from liftwatch.storage.state.verification import (
    Tables,
    disagreements,
    published_tables,
    stored_tables,
)
from liftwatch.storage.store import open_store


@dataclass(frozen=True)
class Verification:
    design: Design
    looks: int
    disagreements: list[str] | None
    """With a rebuild; None where the events behind the looks are no longer all stored."""
    audits: dict[tuple[str, int], Audit]
    """By metric and look."""

    @property
    def agrees(self) -> bool:
        return not self.disagreements and all(audit.agrees for audit in self.audits.values())


def verify(folder: Path, name: str, chosen: Sequence[int], seed: int) -> Verification:
    with Processes("liftwatch.analysis.numpyro_model") as processes:
        with project_lock(folder), open_results(folder) as results:
            design = published_definition(results, name).experiment.design
            published, stored = published_tables(results, name), published_looks(results, name)
            last = len(published["looks"])
            if outside := [look for look in chosen if not 1 <= look <= last]:
                raise UsageError(f'"{name}" has the looks 1 to {last:,}, and no look {outside[0]}.')
            # Each kind of metric has a sampler of its own to compile.
            processes.start_for(len({model.type for model in design.models.values()}))
            found = _against_rebuild(folder, name, published)

        # Early looks have the least normal posteriors, and the open one decides.
        looks = sorted(set(chosen or (1, round(last**0.5), last)))
        asked = {
            (metric, look): (totals, model, _values_at(published, design, metric, look))
            for metric, model in design.models.items()
            for look in looks
            for totals in [stored.totals[metric][look - 1 : look]]
        }
        by_kind = sorted(asked.items(), key=lambda item: item[1][1].type)
        audits = processes.share(partial(_audit, seed), by_kind)
    return Verification(design, last, found, {key: audits[key] for key in asked})


def _audit(seed: int, asked: Sequence[tuple[Any, Any]]) -> dict[tuple[str, int], Audit]:
    return {key: audit_look(*inputs, seed=seed) for key, inputs in asked}


def _against_rebuild(folder: Path, name: str, published: Tables) -> list[str] | None:
    with open_store(folder) as con:
        if not (target := experiments.target_as_stored(con, name)):
            return None
        [looked] = bring_up_to_date(con, folder, [target], rebuild=True)
        if isinstance(looked, Exception):
            raise looked
        private, rebuilt = stored_tables(con, name), stored_tables(con, name, looked)
    found = [line for stored in (published, private) for line in disagreements(stored, rebuilt)]
    return list(dict.fromkeys(found))


def _values_at(tables: Tables, design: Design, metric: str, look: int) -> dict[str, Floats]:
    def rows(table: str) -> pl.DataFrame:
        in_order = pl.col("arm").cast(pl.Enum(design.arms))
        return tables[table].filter(metric=metric, look=look).sort(in_order)

    columns = [
        *rows("trajectory").select("^shrunk_.*$"),
        *rows("arms").select("prob_best", "regret"),
    ]
    return {column.name: column.to_numpy() for column in columns}

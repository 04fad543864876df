"""A project folder, from Python."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from liftwatch.analysis.errors import UsageError
from liftwatch.flows import manage
from liftwatch.flows.dispatch.launch import launch
from liftwatch.flows.requests import Request, RunResult
from liftwatch.storage.database import Parameters
from liftwatch.storage.interrupts import in_a_thread
from liftwatch.storage.lock import locked_store
from liftwatch.storage.results.query import open_results
from liftwatch.terminal import progress

if TYPE_CHECKING:
    import altair as alt
    import polars as pl

    from liftwatch.analysis.design import Design
    from liftwatch.analysis.totals import Enrolment, Totals
    from liftwatch.report.specs import Axis, Kind
    from liftwatch.storage.inspection.explanation import Explanation


class Project:
    """A folder with a `liftwatch.toml`, which every call reads afresh."""

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self.folder = Path(folder).expanduser().resolve()

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def run(self, *experiments: str, reread: str | Iterable[str] = ()) -> RunResult:
        """Ingests what is new, updates the looks, raises alerts and publishes.

        A file, experiment or delivery that fails is logged and listed in the result's
        `problems`, while the rest is done. `reread` names sources whose databases are to be read
        from the start.
        """
        if not all(isinstance(name, str) for name in experiments):
            raise UsageError('name each experiment on its own, as in run("checkout", "search")')
        sources = (reread,) if isinstance(reread, str) else reread
        if not isinstance(sources, Iterable):
            raise UsageError('name the sources to read again, as in run(reread="orders")')
        return self._launch(Request(experiments, reread=tuple(map(str, sources))))

    def rerun(
        self, experiment: str, *, set: Mapping[str, Any] | None = None, name: str | None = None
    ) -> RunResult:
        """Rebuilds one experiment from the stored events.

        With `set={"rule.max_risk": 0.001}, name="strict"` it stores the what-if
        `experiment@strict` instead, which raises no alerts.
        """
        return self._launch(Request.rerun(experiment, set or {}, name))

    def sql(self, query: str, parameters: Parameters = None) -> "pl.DataFrame":
        """Runs one read-only query on the published results."""

        def answer() -> "pl.DataFrame":
            with open_results(self.folder) as results:
                return results.frame(query, parameters)

        return in_a_thread(answer)

    def status(self, experiment: str | None = None) -> list[dict[str, Any]]:
        """What `liftwatch status --json` prints: one record for each experiment."""
        from liftwatch.status.record import record
        from liftwatch.storage.results.overview import read_overviews

        with open_results(self.folder) as results:
            return [record(overview) for overview in read_overviews(results, experiment)]

    def report(self, output: str | os.PathLike[str], experiment: str | None = None) -> None:
        """Writes the HTML report of one experiment, or of all."""
        from liftwatch.report.page import write_page

        write_page(self.folder, experiment, Path(output))

    def chart(
        self,
        experiment: str,
        kind: "Kind" = "lift",
        *,
        metric: str | None = None,
        arm: str | None = None,
        by: "Axis" = "units",
        conjugate: bool = False,
    ) -> "alt.LayerChart":
        """The report's "lift", "risk" or "chance" chart, for a notebook or for `.save("x.png")`.

        By default it shows the primary metric and the leading treatment.
        """
        from liftwatch.report.charts import chart

        return chart(
            self.folder, experiment, kind, metric=metric, arm=arm, by=by, conjugate=conjugate
        )

    def add(self, source: str, frame: Any) -> int:
        """Loads a polars, pandas or Arrow frame into a source, for the next run to count."""
        return manage.add_frame(self.folder, source, frame)

    def withdraw(self, file: str | os.PathLike[str], *, undo: bool = False) -> RunResult:
        """Takes back a file, by its path or number in the `files` view, and runs without it.

        `undo` has the file read again, if it is still on disk.
        """
        manage.withdraw(self.folder, os.fspath(file), undo=undo)
        return self.run()

    def erase(self, *units: str | int, kind: Literal["unit", "alias"] | None = None) -> RunResult:
        """Removes these units' rows for good, under their aliases too, and runs without them.

        `kind` says what the ids are, where a number could be a unit or an alias.
        """
        if not all(isinstance(unit, str | int) for unit in units):
            raise UsageError('name each unit on its own, as in erase("u1", "u2")')
        erased = manage.erase(self.folder, list(map(str, units)), kind)
        return manage.with_leftovers(self.run(), erased)

    def explain(self, experiment: str, unit: str | int) -> "Explanation":
        """One unit's stored rows, and how each was counted."""
        from liftwatch.storage.inspection.explanation import explain

        with locked_store(self.folder) as con:
            return explain(con, self.folder, experiment, str(unit))

    def conclude(
        self,
        experiment: str,
        *,
        shipped: str | None = None,
        note: str | None = None,
        undo: bool = False,
    ) -> None:
        """Freezes an experiment, ends its alerts and records what was done; `undo` reopens it."""
        manage.conclude(self.folder, experiment, shipped, note, undo=undo)

    def forget(self, what_if: str) -> None:
        """Removes the what-if `EXPERIMENT@NAME`."""
        manage.forget(self.folder, what_if)

    def design(self, experiment: str) -> "Design":
        """The arms, models and rule that the published looks were made with."""
        from liftwatch.storage.results.totals import published_definition

        with open_results(self.folder) as results:
            return published_definition(results, experiment).experiment.design

    def stored_looks(self, experiment: str) -> tuple["Enrolment", dict[str, "Totals"]]:
        """Enrolment and each metric's totals at every published look, the open one last."""
        from liftwatch.storage.results.totals import published_looks

        with open_results(self.folder) as results:
            looks = published_looks(results, experiment)
        return looks.enrolment, looks.totals

    def _launch(self, request: Request) -> RunResult:
        with progress("Running") as report:
            return launch(self.folder, request, report)

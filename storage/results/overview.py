"""All that is known of each experiment's open look, for `status` and the report."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Any

from liftwatch.analysis.decision.open_look import Doubt, OpenLook, Outlook
from liftwatch.analysis.design import Design
from liftwatch.storage.database import Row
from liftwatch.storage.results.query import Results
from liftwatch.storage.results.views import VIEWS
from liftwatch.storage.settings.definition import Definition

_EXAMPLES = 3

_QUERIES = {
    "looks": "select * exclude (closed, enrolled) from looks where not closed",
    "arms": "select * exclude (closed) from arms where not closed",
    "trajectory": "select * exclude (closed, as_of, units) from trajectory where not closed",
    "health": f"""
        with examples as (
            select source, reason,
                min_by({{'path': path, 'line': line, 'detail': detail}}, (path, line), {_EXAMPLES})
                    as examples
            from set_aside group by all
        )
        select health.*, coalesce(examples, []) as examples
        from health left join examples using (source, reason)
        order by metric nulls first, rows desc nulls last, reason, detail
    """,
    "ages": """
        with looks as (
            select experiment, look, list_sum(enrolled) as units,
                epoch(as_of - since) / 86400 as day,
                arg_max(day, look) over (partition by experiment) as days
            from stored.enrolment
        )
        select experiment, days,
            (max(units) - coalesce(max(units) filter (day <= days - 7), 0))
                / nullif(days - coalesce(max(day) filter (day <= days - 7), 0), 0) as pace
        from looks group by experiment, days
    """,
    "doubts": "from doubts",
    "segments": "from segments",
    "since_exposure": "from since_exposure",
    "alerts": """
        select * exclude (evidence), (evidence ->> 'units')::bigint as units,
            (evidence ->> 'as_of')::timestamptz::timestamp as as_of,
            evidence ->> 'metric' as metric, evidence ->> 'source' as source,
            (evidence -> 'segment')::varchar[] as segment
        from alerts order by run, length(id), id
    """,
    "undelivered": """
        select experiment, channel, count(*) as alerts, arg_max(error, last_attempt_at) as error
        from deliveries where status != 'delivered' group by all order by channel
    """,
}


@dataclass(frozen=True)
class Overview:
    """One experiment's rows of the published views. Each list is named after its query."""

    experiment: Row
    looks: list[Row]
    arms: list[Row]
    trajectory: list[Row]
    ages: list[Row]
    doubts: list[Row]
    segments: list[Row]
    since_exposure: list[Row]
    health: list[Row]
    """With `examples`, the first few rows of `set_aside`."""
    alerts: list[Row]
    """Oldest first, with the `units`, `as_of`, `metric`, `source` and `segment` of its evidence."""
    undelivered: list[Row]
    """Per channel: how many `alerts` it has not got, and its last `error`."""
    last_run_at: datetime | None

    @property
    def name(self) -> str:
        return str(self.experiment["experiment"])

    @property
    def has_look(self) -> bool:
        """False until an update has succeeded; there is no `definition` or `look` before."""
        return bool(self.looks)

    @property
    def has_data(self) -> bool:
        return self.has_look and self.look.units > 0

    @cached_property
    def definition(self) -> Definition:
        return Definition.from_text(self.name, self.experiment["settings"])

    @cached_property
    def design(self) -> Design:
        return self.definition.experiment.design

    @cached_property
    def look(self) -> OpenLook:
        doubts = [Doubt(**row) for row in self.doubts]
        rest = {"doubts": doubts, "segments": self.segments, **self.looks[0]}
        return OpenLook(self.name, self.design, self.arms, self.trajectory, **rest)

    @property
    def days(self) -> float | None:
        """From the first enrolment to the open look."""
        return self.ages[0]["days"] if self.ages else None

    @property
    def pace(self) -> float | None:
        """Units a day, since the last look that is a week old."""
        return self.ages[0]["pace"] if self.ages else None

    @property
    def outlook(self) -> Outlook:
        values: list[Any] = [self.experiment.get(field.name) for field in fields(Outlook)]
        return Outlook(*values)

    @property
    def metrics(self) -> list[str]:
        """The primary one first."""
        names = self.design.models if self.has_look else ()
        return sorted(names, key=lambda metric: metric != self.design.primary)

    @property
    def standing_alerts(self) -> list[Row]:
        return [alert for alert in self.alerts if alert["standing"]]


def read_overviews(results: Results, name: str | None = None) -> list[Overview]:
    """Of all experiments, the concluded ones last; or of the one that must have this name."""
    experiments = results.experiments(name)
    parts: dict[str, defaultdict[str, list[Row]]] = {part: defaultdict(list) for part in _QUERIES}
    views = {row["view_name"] for row in results.rows("select view_name from duckdb_views")}
    # Until its next run, a project has the results of the release that last ran it.
    lacking = VIEWS.keys() - views
    for part, query in _QUERIES.items():
        for row in results.rows(query) if part not in lacking else []:
            parts[part][row.pop("experiment")].append(row)
    [last_run] = results.rows("select max(finished_at) as ended from runs")
    return [
        Overview(
            experiment=row,
            last_run_at=last_run["ended"],
            **{part: rows[row["experiment"]] for part, rows in parts.items()},
        )
        for row in sorted(experiments, key=lambda row: row["concluded_at"] is not None)
    ]


def published_paths(results: Results) -> list[str]:
    """The files that the runs have read, relative to the project file."""
    return [row["path"] for row in results.rows("select path from files")]

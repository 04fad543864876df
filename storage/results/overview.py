"""All that is known of each experiment's open look, for `status` and the report."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from liftwatch.analysis.design import Design
from liftwatch.storage.database import Row
from liftwatch.storage.results.comments import VIEWS
from liftwatch.storage.results.query import Results
from liftwatch.storage.settings.definition import Definition

_EXAMPLES = 3

_QUERIES = {
    "estimates": """
        select arms.* exclude (closed), trajectory.* exclude (
            experiment, metric, look, arm, closed, as_of, units
        )
        from (from arms where not closed) as arms
        left join (from trajectory where not closed) as trajectory using (experiment, metric, arm)
    """,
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
    "doubts": "from doubts",
    "alerts": """
        select * exclude (evidence), (evidence ->> 'units')::bigint as units,
            (evidence ->> 'as_of')::timestamptz::timestamp as as_of
        from alerts order by run, length(id), id
    """,
    "undelivered": """
        select experiment, channel, count(*) as alerts, arg_max(error, last_attempt_at) as error
        from deliveries where status != 'delivered' group by all order by channel
    """,
}


@dataclass(frozen=True)
class Overview:
    """One experiment's rows of the published views."""

    experiment: Row
    estimates: list[Row]
    """`arms` at the open look, each treatment with its columns of `trajectory`."""
    health: list[Row]
    """With `examples`, the first few rows of `set_aside`."""
    doubts: list[Row]
    alerts: list[Row]
    """Oldest first, with the `units` and `as_of` that each was raised at."""
    undelivered: list[Row]
    """Per channel: how many `alerts` it has not got, and its last `error`."""
    last_run_at: datetime | None

    @property
    def name(self) -> str:
        return str(self.experiment["experiment"])

    @property
    def has_data(self) -> bool:
        return bool(self.experiment["units"])

    @property
    def has_settings(self) -> bool:
        """False until an update has succeeded; there is no `definition` or `design` before."""
        return self.experiment["settings"] is not None

    @cached_property
    def definition(self) -> Definition:
        return Definition.from_text(self.name, self.experiment["settings"])

    @cached_property
    def design(self) -> Design:
        return self.definition.experiment.design

    @property
    def metrics(self) -> list[str]:
        """The primary one first."""
        if not self.has_settings:
            return []
        return sorted(self.design.models, key=lambda metric: metric != self.design.primary)

    @property
    def standing_alerts(self) -> list[Row]:
        return [alert for alert in self.alerts if alert["standing"]]

    def arms(self, metric: str) -> list[Row]:
        """The control first."""
        by_arm = {row["arm"]: row for row in self.estimates if row["metric"] == metric}
        return [by_arm[arm] for arm in self.design.arms]

    @property
    def leader(self) -> Row:
        """On the primary metric: the treatment that the verdict names, else of least regret."""
        return min(
            self.arms(self.design.primary)[1:],
            key=lambda row: (
                row["arm"] != self.experiment["verdict_arm"],
                row["regret"] is None,
                row["regret"],
            ),
        )

    def is_relative(self, metric: str) -> bool:
        """False where a baseline near zero leaves differences, but no lifts."""
        return not any(
            row["shrunk_lift"] is None and row["shrunk_diff"] is not None
            for row in self.arms(metric)[1:]
        )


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

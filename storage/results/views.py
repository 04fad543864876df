"""The schema of `results.duckdb`. Its tables, views and comments are all made from `SCHEMA`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import get_args

from liftwatch.analysis.decision.alert_kinds import ALERT_KINDS
from liftwatch.analysis.decision.doubts import DoubtName
from liftwatch.storage.database import literal
from liftwatch.storage.state.runs import ALERT_COLUMNS


class Copied(Enum):
    """Which of a table's rows a run writes."""

    BY_EXPERIMENT = "those of the experiments that it has written anew"
    BY_RUN = "those of the runs that it lacks"
    WHOLE = "all of them"


@dataclass(frozen=True)
class Relation:
    """A table of the private schema `stored`, a documented view, or both under one name."""

    copied: Copied | None = None
    query: str = ""
    """The table's rows: from `store` and the tables listed before it."""
    about: str = ""
    """The view's comment. Without one there is no view."""
    view: str = ""
    """By default the whole table."""
    comments: Mapping[str, str] = field(default_factory=dict)
    """On those of the view's columns that `comments.py` does not have."""


FATES = {
    "counted": "counted",
    "unrelated": "do not match `where`, or name no arm",
    "other_experiment": "outcomes that do not match the experiment's `where`",
    "no_value": "with a blank, false or zero value, which adds nothing",
    "repeat_exposure": "later exposures of a unit that had enrolled",
    "repeat": "repeats of another row",
    "conflicting_id": "share an id with a different row; the latest counts",
    "superseded": "replaced by a later file",
    "incomplete": "totals with a blank value",
    "unknown_arm": "in an arm that the project file does not name",
    "no_unit": "exposures with no unit id, or a placeholder for one",
    "before_start": "dated before `start`",
    "after_end": "dated after `end`",
    "orphan": "outcomes of units that were never exposed",
    "phase_without_arm": "from a phase in which some arm has no share",
    "before_exposure": "outcomes from before the unit's first exposure",
    "before_window": "outcomes before the unit's window had opened",
    "before_step": "outcomes from before the unit's first in the metric named by `after`",
    "after_window": "outcomes after the unit's window had closed",
    "several_arms": "outcomes of units seen in several arms",
    "unreadable": "could not be read; `set_aside` has each with its file, line and reason",
    "unreadable_value": "with a value that is not a number",
    "future": "dated over 48 hours ahead, and held back until then",
    "blank": "empty",
    "erased": "of units that were erased",
}
_TWINS = "identical to another row of their file, and counted as separate events"
_DETAILS = f"map {{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in FATES.items())}}}"

SCHEMA = {
    "looks": Relation(
        Copied.BY_EXPERIMENT,
        "select * exclude (since, by_phase, digest) from store.looks",
        about="One row per experiment and look, with its verdict.",
        view="from stored.looks order by experiment, look",
    ),
    "arms": Relation(
        Copied.BY_EXPERIMENT,
        "from store.arms",
        about="One row per experiment, metric, look and arm: what was counted.",
        view="from stored.arms order by experiment, metric, look, rowid",
    ),
    "trajectory": Relation(
        Copied.BY_EXPERIMENT,
        "from store.trajectory",
        about="One row per experiment, metric, look and treatment arm: the estimates.",
        view="from stored.trajectory order by experiment, metric, look, rowid",
    ),
    "latest": Relation(
        about="`trajectory` at the open look, with the verdict.",
        view="""
            select trajectory.*, verdict, verdict_arm, reason, srm_p
            from stored.trajectory join stored.looks using (experiment, look)
            where not trajectory.closed and not looks.closed
            order by experiment, metric, trajectory.rowid
        """,
    ),
    "enrolment": Relation(
        Copied.BY_EXPERIMENT,
        """
            select experiment, run, look, as_of, since, enrolled, in_several_arms, by_phase
            from store.looks
        """,
    ),
    "totals": Relation(Copied.BY_EXPERIMENT, "from store.totals"),
    "summaries": Relation(Copied.BY_EXPERIMENT, "from store.summaries"),
    "fates": Relation(Copied.BY_EXPERIMENT, "from store.fates"),
    "notes": Relation(Copied.BY_EXPERIMENT, "from store.notes"),
    "doubts": Relation(
        Copied.BY_EXPERIMENT,
        "from store.doubts",
        about="One row per finding that could overturn an experiment's decision.",
        view="""
            select experiment, doubt, metric, accepted, text, source from stored.doubts
            order by experiment, rowid
        """,
        comments={
            "doubt": f"One of {', '.join(get_args(DoubtName))}.",
            "metric": "The metric that it is about; NULL for the exposures.",
            "accepted": "Whether `accept` names it, so that it holds no decision.",
            "text": "What is in doubt, and what to do.",
        },
    ),
    "segments": Relation(
        Copied.BY_EXPERIMENT,
        "from store.segments",
        about="The open look by segment: one row per experiment, metric, value and treatment arm.",
        view="from stored.segments order by experiment, metric, segment, rowid",
        comments={
            "segment": "A column that `segments` names, or enrolled_week.",
            "value": "Its value; (blank), (other) for the rare ones, or the week's first day.",
            "units": "Its units that the metric counts, in all arms.",
            "harmed": "The chance that it is over 2% worse than its control and than the others.",
        },
    ),
    "since_exposure": Relation(
        Copied.BY_EXPERIMENT,
        "from store.since_exposure",
        about="The observed effect on each day after exposure, per experiment, metric and arm.",
        view="from stored.since_exposure order by experiment, metric, day, rowid",
        comments={
            "day": "Whole days since the unit's exposure, from 0.",
            "units": "Units that have completed that day, in all arms.",
        },
    ),
    "history": Relation(
        Copied.BY_RUN,
        "from store.history",
        about="`latest` as each run that changed it knew it. Never rewritten.",
    ),
    "experiments": Relation(
        Copied.WHOLE,
        """
            select experiment, control, arms, primary_metric, verdict, verdict_arm, reason,
                units, as_of,
                (
                    select coalesce(list(id order by sequence), []) from store.alerts
                    where alerts.experiment = known.experiment and id in (from store.standing)
                ) as standing_alerts,
                units_to_verdict, days_to_verdict, verdict_wider, verdict_narrower, survives_prior,
                prior_conflict, what_if_of, concluded_at, last_rows_at, updated_run, problem,
                fingerprint, summaries.definition::json as settings, verdict_in_time, shipped, note,
                known.definition ->> '$.experiment.description' as description,
                known.definition ->> '$.experiment.owner' as owner
            from store.experiments as known
            left join stored.summaries using (experiment)
            left join (from stored.looks where not closed) using (experiment)
            where listed order by experiment
        """,
        about="One row per experiment or what-if: its verdict, outlook and settings.",
        comments={
            "problem": "Why its last update failed, else NULL. Its looks are then out of date.",
        },
    ),
    "decisions": Relation(
        about="One row per concluded experiment: what was shipped, and what was known then.",
        view="""
            select experiment, concluded_at, shipped, note, description, owner, verdict,
                verdict_arm, known.units, primary_metric, arm, naive_lift, shrunk_lift, shrunk_low,
                shrunk_high, shrunk_diff, shrunk_diff_low, shrunk_diff_high
            from stored.experiments as known join stored.trajectory using (experiment)
            where concluded_at is not null and not closed and metric = primary_metric
            qualify row_number() over (
                partition by experiment order by arm is distinct from shipped, shrunk_risk, arm
            ) = 1
            order by concluded_at, experiment
        """,
        comments={"arm": "The treatment that was shipped, or else the one of least risk."},
    ),
    "health": Relation(
        Copied.WHOLE,
        f"""
            with roles as (select distinct experiment, metric, source from stored.fates),
            unread as (
                select source, reason, count(*) as rows from store.set_aside
                where reason <> 'unreadable_value' group by all  -- each metric counts those itself
            )
            select experiment, metric, source,
                if(reason = 'counted' and label is not null, 'identical_rows', reason) as reason,
                rows, null::bigint as units,
                if(fates.reason = 'counted' and label is not null, {literal(_TWINS)},
                    concat({_DETAILS}[fates.reason], ': ' || label)) as detail
            from (
                from stored.fates
                union all by name
                from roles join unread using (source)
            ) as fates
            union all by name
            from stored.notes
            union all by name
            select distinct experiment, source, problem as detail,
                if(status = 'refused', 'refused_file', 'outside_path') as reason
            from roles join store.files using (source)
            where status in ('refused', 'loaded') and problem is not null
            union all by name
            select distinct experiment, source, 'no_files' as reason,
                'no file of source "' || source || '" has been loaded; check its `path`' as detail
            from roles
            anti join (from store.files where status in ('loaded', 'refused')) using (source)
            order by experiment, metric nulls first, rows desc nulls last, reason, detail
        """,
        about="What became of every row, per experiment and metric, and what else deserves a look.",
        comments={
            "metric": "NULL for exposures, and for notes on the whole experiment.",
            "reason": "`counted`, why rows were set aside, or what the note is about.",
            "rows": "Per experiment and metric, these add up to the rows read from the source.",
            "units": "Units that a note is about.",
            "detail": "The reason in plain words.",
        },
    ),
    "alerts": Relation(
        Copied.WHOLE,
        f"""
            select {ALERT_COLUMNS.replace("evidence", "evidence::json as evidence")}, run,
                id in (from store.standing) as standing
            from store.alerts order by rowid
        """,
        about="Every alert raised. Never rewritten.",
        comments={
            "id": "The experiment and a sequence number; the same in every delivery.",
            "kind": f"One of {', '.join(ALERT_KINDS)}.",
            "arm": "The arm that the alert is about, if any.",
            "raised_at": "In UTC.",
            "message": "What was sent.",
            "evidence": "The look and the rule as they stood.",
            "standing": "Whether the alert still holds.",
        },
    ),
    "deliveries": Relation(
        Copied.WHOLE,
        """
            select alert, experiment, channel,
                case when delivered_at is not null then 'delivered' when attempts > 0 then 'failed'
                    else 'pending' end as status,
                attempts, last_attempt_at, delivered_at, error
            from store.deliveries join store.alerts on alert = id order by position, channel
        """,
        about="One row per alert and channel.",
        comments={
            "alert": "The alert's id.",
            "channel": "Its name in the project file.",
            "status": "delivered, pending or failed. A later run sends what is not delivered.",
            "attempts": "How often it was tried.",
            "last_attempt_at": "In UTC.",
            "delivered_at": "In UTC.",
            "error": "Why the last attempt failed.",
        },
    ),
    "runs": Relation(
        Copied.WHOLE,
        """
            select run, command, started_at, finished_at,
                case when finished_at is null then 'interrupted' when problems = [] then 'done'
                    else 'failed' end as status,
                files, rows, experiments, problems
            from store.runs order by run
        """,
        about="One row per run.",
        comments={
            "command": "What started it.",
            "started_at": "In UTC.",
            "finished_at": "In UTC.",
            "status": "done, failed (in some part) or interrupted.",
            "files": "Files that it loaded.",
            "rows": "Rows that it read.",
            "experiments": "Experiments that it updated.",
            "problems": "What failed.",
        },
    ),
    "files": Relation(
        Copied.WHOLE,
        """
            select id as file, source, path, status, rows, coalesce(set_aside, 0) as set_aside,
                problem, run
            from store.files
            left join (select file as id, count(*) as set_aside from store.set_aside group by all)
                using (id)
            order by id
        """,
        about="Every file or frame that a run has read.",
        comments={
            "file": "Its number, in the order of arrival.",
            "status": "loaded, duplicate, refused, replaced, withdrawn or skipped.",
            "rows": "Rows read, those set aside included.",
            "set_aside": "Its rows in `set_aside`.",
            "problem": "Why it was refused, or what else to know of it.",
        },
    ),
    "set_aside": Relation(
        Copied.WHOLE,
        """
            select set_aside.source, path, line, reason, detail
            from store.set_aside join store.files on file = id order by file, line
        """,
        about="Rows that were unreadable, blank, erased or dated in the future.",
        comments={
            "line": "The line or row of the file, from 1.",
            "reason": "unreadable, unreadable_value, future, blank or erased.",
            "detail": "What was wrong.",
        },
    ),
}
VIEWS = {name: relation for name, relation in SCHEMA.items() if relation.about}


def tables(*kinds: Copied) -> dict[str, str]:
    """The query of each table that is copied in one of these ways."""
    return {name: each.query for name, each in SCHEMA.items() if each.copied in kinds}

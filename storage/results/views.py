"""What each published view selects."""

from liftwatch.storage.database import literal
from liftwatch.storage.state.runs import ALERT_COLUMNS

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
    "before_exposure": "outcomes from before the unit's first exposure",
    "after_window": "outcomes after the unit's window had closed",
    "several_arms": "outcomes of units seen in several arms",
    "unreadable": "could not be read; `set_aside` has each with its file, line and reason",
    "unreadable_value": "with a value that is not a number",
    "future": "dated over 48 hours ahead, and held back until then",
    "blank": "empty",
}
_TWINS = "identical to another row of their file, and counted as separate events"
_DETAILS = f"map {{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in FATES.items())}}}"

PER_LOOK = {
    "looks": """
        select look, closed, as_of, units, verdict, verdict_arm, reason, srm_p, enrolled,
            in_several_arms
        from experiment.looks join experiment.enrolment using (look) order by look
    """,
    "arms": """
        select metric, look, arm, closed, arms.* exclude (metric, look, arm)
        from experiment.arms join experiment.enrolment using (look), experiment.summary
        order by look, list_position(summary.arms, arm)
    """,
    "trajectory": """
        select metric, look, arm, closed, as_of, units, trajectory.* exclude (metric, look, arm)
        from experiment.trajectory
        join experiment.enrolment using (look)
        join experiment.looks using (look), experiment.summary
        order by look, list_position(summary.arms, arm)
    """,
    "enrolment": """
        select look, as_of, since, enrolled, in_several_arms, written
        from experiment.enrolment join experiment.looks using (look)
    """,
    "totals": "select metric, look, arm, n, converters, total, m2, absolute from experiment.totals",
}
"""Tables that get an updated experiment's rows from its first rewritten look on."""

PER_EXPERIMENT = {
    "summaries": "from experiment.summary",
    "fates": "from experiment.fates",
    "notes": "from experiment.notes",
    "doubts": "from experiment.doubts",
}
"""Tables that get all of an updated experiment's rows."""

WHOLE = {
    "experiments": """
        select experiment, control, arms, primary_metric, verdict, verdict_arm, reason,
            units, as_of,
            (
                select coalesce(list(id order by sequence), []) from store.alerts
                where alerts.experiment = known.experiment and id in (from store.standing)
            ) as standing_alerts,
            units_to_verdict, days_to_verdict, verdict_wider, verdict_narrower, survives_prior,
            prior_conflict, what_if_of, concluded_at, last_rows_at, updated_run, problem,
            fingerprint, summaries.definition::json as settings, verdict_in_time
        from store.experiments as known
        left join stored.summaries using (experiment)
        left join (from stored.looks where not closed) using (experiment)
        where listed order by experiment
    """,
    "health": f"""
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
        from roles anti join (from store.files where status in ('loaded', 'refused')) using (source)
        order by experiment, metric nulls first, rows desc nulls last, reason, detail
    """,
    "alerts": f"""
        select {ALERT_COLUMNS.replace("evidence", "evidence::json as evidence")}, run,
            id in (from store.standing) as standing
        from store.alerts order by rowid
    """,
    "deliveries": """
        select alert, experiment, channel,
            case when delivered_at is not null then 'delivered' when attempts > 0 then 'failed'
                else 'pending' end as status,
            attempts, last_attempt_at, delivered_at, error
        from store.deliveries join store.alerts on alert = id order by position, channel
    """,
    "runs": """
        select run, command, started_at, finished_at,
            case when finished_at is null then 'interrupted' when problems = [] then 'done'
                else 'failed' end as status,
            files, rows, experiments, problems
        from store.runs order by run
    """,
    "files": """
        select id as file, source, path, status, rows, coalesce(set_aside, 0) as set_aside,
            problem, run
        from store.files
        left join (select file as id, count(*) as set_aside from store.set_aside group by all)
            using (id)
        order by id
    """,
    "set_aside": """
        select set_aside.source, path, line, reason, detail
        from store.set_aside join store.files on file = id order by file, line
    """,
}
"""Small tables, which each run writes afresh."""

VIEWS = {
    **{name: f"from stored.{name}" for name in ("history", *WHOLE)},
    "doubts": """
        select experiment, doubt, metric, accepted, text, source from stored.doubts
        order by experiment, rowid
    """,
    "looks": "from stored.looks order by experiment, look",
    "arms": "from stored.arms order by experiment, metric, look, rowid",
    "trajectory": "from stored.trajectory order by experiment, metric, look, rowid",
    "latest": """
        select trajectory.*, verdict, verdict_arm, reason, srm_p
        from stored.trajectory join stored.looks using (experiment, look)
        where not trajectory.closed and not looks.closed
        order by experiment, metric, trajectory.rowid
    """,
}

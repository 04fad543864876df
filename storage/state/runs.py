"""The record that is only ever added to: runs, what each knew, and the alerts raised."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from liftwatch.analysis.decision.alerts import Draft, Standing
from liftwatch.analysis.decision.open_look import Doubt, OpenLook
from liftwatch.storage import layout
from liftwatch.storage.database import (
    Connection,
    Row,
    attach_for_reading,
    insert,
    rows,
    run,
    scalar,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Channel

ALERT_COLUMNS = "id, experiment, kind, arm, look, raised_at, message, evidence"


def next_run(con: Connection) -> int:
    return int(scalar(con, "select coalesce(max(run), 0) + 1 from store.runs"))


def begin_run(
    con: Connection, run_id: int, command: str, now: datetime, files: int, rows_read: int
) -> None:
    record = {"run": run_id, "command": command, "started_at": now, "files": files}
    insert(con, "store.runs", [record | {"rows": rows_read, "problems": []}])


def end_run(
    con: Connection, run_id: int, updated: Sequence[str], problems: Sequence[str], now: datetime
) -> None:
    run(
        con,
        "update store.runs set experiments = ?, problems = ?, finished_at = ? where run = ?",
        [list(updated), list(problems), now, run_id],
    )


@contextmanager
def reading_experiment(con: Connection, folder: Path, name: str) -> Iterator[Row]:
    """Attaches an experiment's file as `experiment`, and yields its summary."""
    attach_for_reading(con, layout.experiment_file(folder, name), "experiment")
    try:
        [summary] = rows(con, "from experiment.summary")
        yield summary
    finally:
        run(con, "detach experiment")


def open_look(con: Connection, definition: Definition) -> OpenLook:
    [look] = rows(
        con,
        """
        select looks.* exclude (written), as_of, in_several_arms,
            (select detail from experiment.notes where reason = 'sample_ratio_mismatch')
                as past_mismatch,
            (
                select sum(rows) filter (reason = 'orphan') / sum(rows)
                from experiment.fates join experiment.summary on metric = primary_metric
                where reason in ('orphan', 'counted', 'before_exposure') or reason like 'after_%'
            ) as orphan_share
        from experiment.looks join experiment.enrolment using (look) where not closed
        """,
    )
    arms, trajectory = (
        rows(con, f"from experiment.{table} where look = {look['look']}")
        for table in ("arms", "trajectory")
    )
    look["segments"] = rows(con, "from experiment.segments")
    doubts = [Doubt(*row) for row in run(con, "from experiment.doubts order by rowid")]
    return OpenLook(
        definition.name, definition.experiment.design, arms, trajectory, doubts=doubts, **look
    )


def progress(con: Connection) -> Row:
    """How far the attached experiment has come, as columns of `store.experiments`.

    `rows_seen` counts its own rows, as a shared source also brings those of others. `open_look`
    changes with all that this look is estimated from.
    """
    [found] = rows(
        con,
        """
        select md5(list(
                (fingerprint, look, as_of, since, enrolled, in_several_arms, totals, looks.reason)
                order by metric, arm
            )::varchar) as open_look,
            (
                select coalesce(sum(rows), 0) from experiment.fates
                where reason not in ('unrelated', 'other_experiment', 'orphan')
            ) as rows_seen
        from experiment.totals join experiment.enrolment using (look)
        join experiment.looks using (look), experiment.summary
        where not closed
        """,
    )
    return found


def has_other_counts(con: Connection, look: OpenLook, fingerprint: str) -> bool:
    """Whether the history ends with other counts under the same settings."""
    before = run(
        con,
        """
        select metric, arm, units, naive_diff from store.history where experiment = ?
        qualify run = max(run) over () and fingerprint = ?
        """,
        [look.experiment, fingerprint],
    )
    return any(
        (units, diff) != (look.units, look.row(metric, arm).columns["naive_diff"])
        for metric, arm, units, diff in before
    )


def add_history(con: Connection, run_id: int, look: OpenLook) -> None:
    """The history keeps the columns that the store's migrations have given it."""
    run(
        con,
        f"""
        insert into store.history
        select {", ".join(con.sql("from store.history").columns)}
        from experiment.trajectory
        join experiment.looks using (look)
        join experiment.enrolment using (look)
        cross join (select $run as run, $name as experiment, fingerprint from experiment.summary)
        where look = {look.look}
        """,
        {"run": run_id, "name": look.experiment},
    )


def standing_alerts(con: Connection) -> dict[str, list[Standing]]:
    found: dict[str, list[Standing]] = {}
    for row in rows(con, "from store.alerts semi join store.standing using (id) order by sequence"):
        alert = Standing(row["id"], row["kind"], row["arm"], json.loads(row["evidence"]))
        found.setdefault(row["experiment"], []).append(alert)
    return found


def end_alerts(con: Connection, ids: Sequence[str]) -> None:
    if ids:
        run(con, "delete from store.standing where id in ?", [list(ids)])


def raise_alert(
    con: Connection,
    run_id: int,
    look: OpenLook,
    draft: Draft,
    audiences: Mapping[str, Channel],
    now: datetime,
) -> None:
    """Stores the alert, and queues it for each channel that wants it or got one that it ends."""
    name = look.experiment
    sequence = scalar(con, "select count(*) + 1 from store.alerts where experiment = ?", [name])
    alert = {
        "id": f"{name}-{sequence}",
        "experiment": name,
        "sequence": sequence,
        "kind": draft.kind,
        "arm": draft.arm,
        "look": look.look,
        "raised_at": now,
        "message": draft.message,
        "evidence": json.dumps(draft.evidence),
        "run": run_id,
    }
    insert(con, "store.alerts", [alert])
    end_alerts(con, draft.ends)
    if draft.stands:
        insert(con, "store.standing", [{"id": alert["id"]}])
    position = scalar(con, "select count(*) from store.alerts")
    told = run(
        con, "select channel from store.deliveries where alert in ?::varchar[]", [draft.ends]
    )
    queued = [
        {"alert": alert["id"], "channel": channel_name, "position": position}
        for channel_name, channel in audiences.items()
        if (channel_name,) in told
        or (name in (channel.experiments or [name]) and _wants(channel, draft.kind))
    ]
    insert(con, "store.deliveries", queued)


def _wants(channel: Channel, kind: str) -> bool:
    return channel.kinds is None or kind in channel.kinds


def alert_body(alert: Row) -> Row:
    """A row of `alerts` as other programs get it: plain JSON, with `evidence` as an object."""
    raised_at = f"{alert['raised_at'].isoformat()}Z"
    return alert | {"raised_at": raised_at, "evidence": json.loads(alert["evidence"])}


def alerts_of_run(con: Connection, run_id: int) -> list[Row]:
    return rows(
        con, f"select {ALERT_COLUMNS} from store.alerts where run = ? order by rowid", [run_id]
    )

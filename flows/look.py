"""Brings experiments' looks up to date: totals, then estimates, verdicts and doubts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.breakdown import day_tables, segment_tables
from liftwatch.analysis.decision.doubts.review import review
from liftwatch.analysis.decision.outlook import outlook
from liftwatch.analysis.decision.tally import with_added
from liftwatch.analysis.together import Work, together
from liftwatch.analysis.trajectory import analyse
from liftwatch.storage import layout
from liftwatch.storage.counting.carried import unpacked
from liftwatch.storage.counting.count import count
from liftwatch.storage.counting.counted import Counted
from liftwatch.storage.counting.reading.reader import Job, Reader
from liftwatch.storage.counting.reading.workspace import Workspace, workspace
from liftwatch.storage.database import Connection, in_plain_words
from liftwatch.storage.state import differences
from liftwatch.storage.state.experiments import Target, targets_of
from liftwatch.storage.state.findings.facts import gather_facts, span_of, with_ending
from liftwatch.storage.state.findings.notes import notes_of, past_mismatch
from liftwatch.storage.state.findings.reasons import fates_of
from liftwatch.storage.state.findings.suspicions import suspicions
from liftwatch.storage.state.looks import Earlier, Looked, read_earlier
from liftwatch.storage.state.parts import breakdown_of
from liftwatch.storage.state.source_rows import stored_rows
from liftwatch.storage.state.stored_looks import StoredLooks, read_looks
from liftwatch.storage.state.summaries import looks_of


class _Summed(NamedTuple):
    target: Target
    job: Job
    counted: Counted
    looks: StoredLooks
    carried: bytes | None


def update_together(
    con: Connection, folder: Path, names: Sequence[str], rebuild: bool
) -> dict[str, Looked | Exception]:
    outcomes = bring_up_to_date(con, folder, targets_of(con, names), rebuild=rebuild)
    return dict(zip(names, outcomes, strict=True))


def bring_up_to_date(
    con: Connection, folder: Path, targets: Sequence[Target], *, rebuild: bool
) -> list[Looked | Exception]:
    """For each, its new results or what stopped it. The store is only read."""
    names = [target.definition.name for target in targets]
    earlier = {} if rebuild else read_earlier(con, names)
    with workspace(con, layout.scratch_folder(folder)) as space:
        readers: dict[str | None, Reader] = defaultdict(lambda: Reader(space))
        summed = together(
            _sum_up(readers[_read_with(target)], target, earlier.pop(name, None))
            for name, target in zip(names, targets, strict=True)
        )
        first_looks = {
            s.target.definition.name: s.looks.first_look for s in summed if isinstance(s, _Summed)
        }
        before = differences.stored_from(con, first_looks) if first_looks else {}
        judged = iter(together(_judge(space, s, before) for s in summed if isinstance(s, _Summed)))
    outcomes = (next(judged) if isinstance(each, _Summed) else each for each in summed)
    return [in_plain_words(o, folder) if isinstance(o, Exception) else o for o in outcomes]


def _read_with(target: Target) -> str | None:
    """Experiments whose units have ids are all read together, and the others by their source."""
    return None if target.definition.exposures.unit else target.definition.experiment.source


def _sum_up(reader: Reader, target: Target, earlier: Earlier | None) -> Work[_Summed]:
    definition, con, carried = target.definition, reader.space.con, None
    if earlier and earlier.carried and target.can_continue_from(earlier.summary):
        carried = unpacked(earlier.carried)
    job = Job(definition, stored_rows(reader.space, target))
    counted, carried = yield from count(reader, job, carried)
    looks = looks_of(definition, counted)
    if (
        earlier
        and looks.first_look > 1
        and earlier.summary["fingerprint"] != definition.fingerprint
    ):
        # Under another prior or rule, the stored totals hold, but none of their estimates.
        stored = read_looks(lambda q: con.sql(q).fetchnumpy(), definition, "store.looks", "store")
        looks = looks.after(stored)
    return _Summed(
        target, job, replace(counted, metrics={}), looks, carried.packed() if carried else None
    )


def _judge(
    space: Workspace, summed: _Summed, before: dict[str, list[differences.Look]]
) -> Work[Looked]:
    target, job, counted, looks, carried = summed
    definition, design = target.definition, target.definition.design
    fates, enrolment = fates_of(definition, counted), with_ending(target, looks)
    analysed = yield from analyse.work(design, enrolment, looks.totals, looks.first_look, looks.raw)

    breakdown = breakdown_of(definition, counted)
    now = {name: totals[-1:] for name, totals in looks.totals.items()}
    segments = list(segment_tables(design, breakdown, now))
    suspected = suspicions(space, target, job, looks.began)
    tally = with_added(counted.tally, suspected)
    facts = gather_facts(looks, enrolment, analysed, breakdown, segments, tally)
    found = review(facts)
    ahead = yield from outlook.work(
        design,
        facts.enrolment,
        facts.totals,
        units_a_day=facts.recent_pace,
        days_to_end=span_of(looks).days_to_end,
    )

    tables = looks.tables(analysed)
    if found.hold:
        tables["looks"]["verdict"][-1], tables["looks"]["reason"][-1] = "hold", found.hold
    notes = notes_of(looks, counted, facts, fates, found.notes)
    return Looked(
        definition.name,
        target.stamp,
        differences.describe(before[definition.name], tables["looks"]),
        looks.first_look,
        {name: [table] for name, table in tables.items()}
        | {"segments": segments, "since_exposure": list(day_tables(design, breakdown))}
        | {"carried": [{"packed": np.array([carried], object)}] if carried else []},
        {
            "summaries": [target.summary | asdict(ahead)],
            "fates": fates,
            "notes": notes + past_mismatch(space, looks, tables["looks"]),
            "doubts": [doubt._asdict() for doubt in found.doubts],
        },
    )

"""A run, from top to bottom."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows.deliver import deliver_alerts
from liftwatch.flows.dispatch.processes import Processes
from liftwatch.flows.ingest import take_in
from liftwatch.flows.record import publish_refusal, publish_results, record_updates
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.steps import Progress, RunStep, directly
from liftwatch.flows.update import LOOKING, Update, get_ready, update_all
from liftwatch.storage.lock import project_lock
from liftwatch.storage.settings.project_file import ProjectFileError
from liftwatch.storage.store import keeping_open

log = logging.getLogger("liftwatch")


def run_pipeline(
    folder: Path, request: Request, progress: Progress = lambda *_: None, step: RunStep = directly
) -> RunResult:
    def deliver() -> list[str] | None:
        return step("deliver", partial(deliver_alerts, folder), lambda failures: failures)

    with project_lock(folder), keeping_open(), Processes(LOOKING) as processes:
        expect = partial(get_ready, processes)
        ingest = partial(take_in, folder, request, lambda n, of: progress(n, 2 * of), expect)
        try:
            intake = step("ingest", ingest, lambda intake: intake.problems)
        except ProjectFileError:
            if not request.overrides:  # or the mistake may be the what-if's own
                with suppress(LiftwatchError, OSError):  # the mistake is what must be told
                    publish_refusal(folder, request)
            raise
        updates, count = list[Update](), len(intake.pending)
        for update in update_all(folder, intake, request.rebuild, processes, step):
            updates.append(update)
            progress(count + len(updates), 2 * count)
        result = step("record", partial(record_updates, folder, intake, updates))
        # Published first, so that whoever gets an alert finds the results behind it.
        try:
            step("publish", partial(publish_results, folder, result))
        except (LiftwatchError, OSError):
            deliver()  # an alert does not wait for a disk to be cleared
            raise
        if intake.audiences and (failures := deliver()) is not None:
            result.problems.extend(failures)
            step("publish", partial(publish_results, folder, result))
    for problem in result.problems:
        log.error("%s", problem)
    return result

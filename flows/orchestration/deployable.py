"""The two Prefect flows, and what they leave behind: the verdicts, and an event per alert."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.events import emit_event

from liftwatch.flows.orchestration.tasks import PartlyFailed, as_task, without_traceback
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.run import run_pipeline
from liftwatch.flows.steps import Progress
from liftwatch.storage.results.query import open_results
from liftwatch.storage.state.runs import alert_body


@dataclass
class Caller:
    """How a flow's caller learns the outcome, even if the API goes away before the flow ends."""

    progress: Progress = lambda done, total: None
    began: bool = False
    result: RunResult | None = None
    error: Exception | None = None


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def called_from(progress: Progress) -> Iterator[Caller]:
    token = _caller.set(caller := Caller(progress))
    try:
        yield caller
    finally:
        _caller.reset(token)


_OPTIONS: dict[str, Any] = {"persist_result": False, "retries": 0}


# Names may be numbers: Prefect's command line turns `-p experiment=123` into one.
@flow(name="liftwatch-monitor", **_OPTIONS)
def monitor(
    experiments: list[str | int] | None = None,
    project: str = ".",
    reread: list[str | int] | None = None,
) -> RunResult:
    """Takes in new files, updates the looks, raises alerts and publishes.

    Args:
        experiments: Names from the project file. Leave it empty for all of them.
        project: The folder that holds liftwatch.toml. Leave it as it is.
        reread: Sources whose databases are to be read from the start, which notices deleted rows.
    """
    names, sources = (tuple(map(str, given or ())) for given in (experiments, reread))
    return _run(project, Request(names, reread=sources))


@flow(name="liftwatch-rerun", flow_run_name="rerun {experiment}", **_OPTIONS)
def rerun(
    experiment: str | int,
    settings: dict[str, Any] | None = None,
    name: str | int | None = None,
    project: str = ".",
) -> RunResult:
    """Rebuilds one experiment. With `settings` and a `name`, stores a what-if instead.

    Args:
        experiment: Its name in the project file, as checkout.
        settings: For a what-if, the keys to change, as {"rule.max_risk": 0.001}. Leave it empty
            to rebuild the experiment itself.
        name: For a what-if, what to call it. It is stored as EXPERIMENT@NAME.
        project: The folder that holds liftwatch.toml. Leave it as it is.
    """
    what_if = None if name is None else str(name)
    return _run(project, Request.rerun(str(experiment), settings or {}, what_if))


def _run(project: str, request: Request) -> RunResult:
    folder, caller = Path(project).resolve(), _caller.get() or Caller()
    caller.began = True
    for logger in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(logger).addFilter(without_traceback)
    try:
        result = caller.result = run_pipeline(folder, request, caller.progress, as_task)
    except Exception as error:
        caller.error = error
        raise
    _announce(folder, result)
    if result.problems:
        raise PartlyFailed("\n".join(result.problems))
    return result


def _announce(folder: Path, result: RunResult) -> None:
    log = get_run_logger()
    for name, change in result.updated.items():
        log.info("%s: %s", name, change)
    for alert in result.alerts:
        log.warning("Alert %s: %s", alert["id"], alert["message"])
        resource = {
            "prefect.resource.id": f"liftwatch.experiment.{alert['experiment']}",
            "prefect.resource.name": alert["experiment"],
        }
        emit_event(f"liftwatch.alert.{alert['kind']}", resource, payload=alert_body(alert))
    with open_results(folder) as results:
        verdicts = results.rows(
            "select experiment, verdict, verdict_arm, units, reason, problem from experiments"
        )
    create_table_artifact(verdicts, "liftwatch-verdicts", f"Verdicts after run {result.run}")

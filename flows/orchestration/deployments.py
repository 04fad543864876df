"""A project's two deployments, and the Prefect runner that carries out their runs."""

import asyncio
import logging
import re
import signal
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from liftwatch.analysis.errors import UsageError
from liftwatch.flows.orchestration.deployable import monitor, rerun
from liftwatch.storage.settings.project_file import load_settings, refusal

log = logging.getLogger("liftwatch")

DEFAULT_INTERVAL = timedelta(minutes=15)
POLL_SECONDS = 3


class Deployments:
    def __init__(self, folder: Path, name: str | None, say: Callable[[str], None]) -> None:
        self._folder, self._named, self._say = folder, name is not None, say
        self._name = re.sub(r"[^\w-]+", "-", name or folder.name) or "liftwatch"
        self._schedule, self._in_words = read_schedule(folder)
        self._complaint = ""
        self.were_up = False

    def run(self, *, shared: bool) -> None:
        """Until SIGINT or SIGTERM, which cancel the run in progress and pause the schedule."""
        handlers = {stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM)}
        try:
            with redirect_stdout(StringIO()):  # where the runner prints an outage's tracebacks
                asyncio.run(self._run(shared))
        finally:
            for stop, handler in handlers.items():
                signal.signal(stop, handler)

    async def _run(self, shared: bool) -> None:
        # One at a time. A limit on the server would stay taken for minutes after a kill.
        runner = Runner(self._name, POLL_SECONDS, prefetch_seconds=POLL_SECONDS, limit=1)
        async with get_client() as client:
            if shared and not self._named:
                await self._check_name_is_free(client)
            scheduled = await self._deploy(runner, monitor, [self._schedule])
            await self._deploy(runner, rerun, [])
            await _drop_backlog(client, scheduled, keep=0)
            await client.create_flow_run_from_deployment(scheduled)
            self._say(f"Serving {monitor.name}/{self._name}: now, and {self._in_words}.")
            self._say(f"Serving {rerun.name}/{self._name}: on demand. Ctrl-C stops both.")
            self.were_up = True
            signal.signal(signal.SIGINT, runner.handle_sigterm)
            upkeep = asyncio.create_task(self._keep_up(runner, client, scheduled))
            try:
                await runner.start()
            except Exception:
                if not runner.stopping:  # else the API is down, and the schedule stays unpaused
                    raise
            finally:
                upkeep.cancel()

    async def _deploy(self, runner: Runner, flow: Flow[..., Any], schedules: list[Any]) -> UUID:
        deployment = await flow.ato_deployment(
            self._name,
            schedules=schedules,
            parameters={"project": str(self._folder)},
            version=version("liftwatch"),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        return await runner.aadd_deployment(deployment)

    async def _check_name_is_free(self, client: PrefectClient) -> None:
        """Two projects under one name would carry out each other's runs."""
        with suppress(ObjectNotFound):
            taken = await client.read_deployment_by_name(f"{monitor.name}/{self._name}")
            if not taken.paused and taken.parameters.get("project") != str(self._folder):
                raise UsageError(
                    f'the Prefect server already runs a project called "{self._name}", in '
                    f"{taken.parameters.get('project')}. Give this one its own --name."
                )

    async def _keep_up(self, runner: Runner, client: PrefectClient, scheduled: UUID) -> None:
        """Each run reads the project file for itself, so only the schedule needs following."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await _drop_backlog(client, scheduled, keep=1)
                schedule, in_words = read_schedule(self._folder)
                if in_words != self._in_words and not runner.stopping:
                    await self._deploy(runner, monitor, [schedule])
                    self._schedule, self._in_words = schedule, in_words
                    self._say(f"The schedule is now {in_words}.")
                self._complaint = ""
            except (UsageError, OSError) as error:
                if str(error) != self._complaint:
                    log.error("%s", error)
                self._complaint = str(error)
            except (httpx.HTTPError, ObjectNotFound):
                pass  # the runner reports an outage, and the next round catches up


def read_schedule(folder: Path) -> tuple[Schedule, str]:
    """For Prefect, and in words."""
    wanted = load_settings(folder).schedule
    if wanted and wanted.cron is not None:
        try:
            schedule = Cron(wanted.cron, timezone=wanted.timezone)
        except ValueError:
            mistake = 'write a cron expression such as "0 8 * * 1-5"'
            raise refusal(folder, [(("schedule", "cron"), mistake)]) from None
        return schedule, f'at "{wanted.cron}" ({wanted.timezone})'
    every = (wanted and wanted.every) or DEFAULT_INTERVAL
    if every < timedelta(seconds=1):
        raise refusal(folder, [(("schedule", "every"), 'write "1s" or more')])
    seconds = every.total_seconds()
    unit, size = ("s", 1) if seconds % 60 else ("m", 60) if seconds % 3600 else ("h", 3600)
    return Interval(every), f"every {seconds / size:g}{unit}"


async def _drop_backlog(client: PrefectClient, deployment: UUID, *, keep: int) -> None:
    """Scheduled runs pile up behind a long run or a kill, and one does the work of them all."""
    overdue = {
        "deployment_id": {"any_": [deployment]},
        "tags": {"all_": ["auto-scheduled"]},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    runs = await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(overdue),
        sort=FlowRunSort.EXPECTED_START_TIME_ASC,
    )
    for run in runs[keep:]:  # the oldest stays, since the runner may be taking it up
        await client.delete_flow_run(run.id)

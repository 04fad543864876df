"""The first step of a run: reads the project file, loads new files, and finds the work to do."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.flows import staleness
from liftwatch.flows.requests import Request, utc_now
from liftwatch.storage.database import Connection
from liftwatch.storage.events.ingest import ingest
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.removal.purging import purge_pending
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.project_file import parse_settings, read_document, refusal
from liftwatch.storage.settings.tables import Channel, Settings
from liftwatch.storage.settings.what_ifs import vary
from liftwatch.storage.sources.contract import Reader
from liftwatch.storage.sources.kinds import kind_of
from liftwatch.storage.state import experiments as registry
from liftwatch.storage.state import runs
from liftwatch.storage.store import open_store

log = logging.getLogger("liftwatch")


@dataclass(frozen=True)
class Intake:
    run: int
    files: int
    rows: int
    problems: list[str]
    pending: list[str]
    """The experiments that need their step."""
    turning_stale: list[str]
    audiences: dict[str, Channel]
    """The channels without their addresses, which may hold secrets."""
    cluster: str | None
    """The address of the Dask scheduler that is to run the steps."""


def take_in(
    folder: Path,
    request: Request,
    progress: Callable[[float, float], None],
    expect: Callable[[int], None],
) -> Intake:
    """`expect` hears, ahead of the loading, how many experiments may have work to do here."""
    started, document = utc_now(), read_document(folder)
    settings = parse_settings(folder, document)
    _check_reread(settings, request)
    if not settings.experiments:
        log.warning("The project file has no [experiments.NAME] table, so nothing is watched.")
    with open_store(folder) as con:
        overrides = registry.what_ifs(con)
        if request.overrides:
            overrides[request.experiments[0]] = dict(request.overrides)
        definitions, problems = define(folder, settings, document, overrides, request.experiments)
        chosen = _choose(con, definitions, request)
        here, known = 0 if settings.dask else len(chosen), registry.entries(con)
        if changed := [d for d in chosen if known.get(d.name, {}).get("definition") != d.text]:
            expect(here)
            _check_rules(folder, changed)

        names = {name for definition in chosen for name in definition.sources}
        run = runs.next_run(con)
        purge_pending(con, folder)
        experiments = [definition.experiment for definition in definitions.values()]
        readers = [
            kind(con, folder, Rules(name, source, experiments, started), run, reread=reread)
            for name, source in settings.sources.items()
            for reread in [name in request.reread]
            if name in names or reread or not request.experiments
            for kind in [Reader if request.rebuild else kind_of(source)]
        ]
        if any(reader.size for reader in readers):
            expect(here)
        loaded = ingest(con, folder, readers, progress)
        problems += loaded.problems
        purge_pending(con, folder)  # of a column that is ignored from now on

        registry.register(con, chosen, overrides, settings.experiments, started)
        runs.begin_run(con, run, request.command, started, loaded.files, loaded.rows)
        pending = [*request.experiments] if request.rebuild else registry.pending(con, chosen)
        stale = staleness.turning(con, chosen, started)
    audiences = {
        name: Channel(experiments=channel.experiments, kinds=channel.kinds)
        for name, channel in settings.alerts.items()
    }
    cluster = settings.dask.address if settings.dask else None
    return Intake(run, loaded.files, loaded.rows, problems, pending, stale, audiences, cluster)


def define(
    folder: Path,
    settings: Settings,
    document: dict[str, object],
    overrides: dict[str, registry.Overrides],
    asked_for: Iterable[str] = (),
) -> tuple[dict[str, Definition], list[str]]:
    """The experiments and their what-ifs; and the what-ifs that an edit has since broken."""
    definitions = {name: Definition.of(name, settings, document) for name in settings.experiments}
    problems = []
    for name, changes in overrides.items():
        if registry.original_of(name) in settings.experiments:
            try:
                definitions[name] = vary(name, document, changes)
            except UsageError as error:
                if name in asked_for:
                    raise
                problems.append(f"{error} Remove it with `liftwatch forget {name}`.")
    return definitions, problems


def _check_reread(settings: Settings, request: Request) -> None:
    databases = [name for name, source in settings.sources.items() if source.database]
    for name in request.reread:
        if name not in databases:
            advice = nearest(name, databases)
            raise UsageError(f'there is no source "{name}" with a `database` to reread. {advice}')


def _choose(
    con: Connection, definitions: dict[str, Definition], request: Request
) -> list[Definition]:
    concluded = {name for name, entry in registry.entries(con).items() if entry["concluded_at"]}
    for name in request.experiments:
        if name not in definitions:
            unknown = registry.original_of(name) if request.overrides else name
            raise UsageError(f'there is no experiment "{unknown}". {nearest(unknown, definitions)}')
        if name in concluded:
            raise UsageError(
                f'"{name}" is concluded, and stays as it is. Store a what-if with `rerun --set ... '
                f"--as NAME`, or reopen it with `liftwatch conclude --undo {name}`."
            )
    if request.rebuild:
        return [definitions[name] for name in request.experiments]
    return [
        definition
        for name, definition in definitions.items()
        for original in [registry.original_of(name)]
        if name in request.experiments
        or (original not in concluded and original in (request.experiments or [original]))
    ]


def _check_rules(folder: Path, definitions: list[Definition]) -> None:
    from liftwatch.flows.check import rule_mistakes  # loads numpy

    if mistakes := list(rule_mistakes((each.name, each.experiment) for each in definitions)):
        raise refusal(folder, mistakes)

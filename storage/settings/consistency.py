"""Mistakes in the project file that lie between its keys, not in any one of them."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta

from liftwatch.analysis.errors import nearest
from liftwatch.analysis.keys import Key, Mistake
from liftwatch.analysis.metrics.kind import NEEDS_EVENTS, Metric, Reads
from liftwatch.storage.events.columns import column_key, is_ignored
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import times
from liftwatch.storage.settings.tables import Experiment, Settings, Source


def inconsistencies(settings: Settings) -> Iterator[Mistake]:
    if len({name.lower() for name in settings.sources}) < len(settings.sources):
        yield ("sources",), "two names differ only in letter case; rename one"
    for name, source in settings.sources.items():
        yield from _under(("sources", name), _in_source(source))
        yield from _under(("sources", name), _in_links(source, settings))
        yield from _under(("sources", name), _among_ignored(name, source, settings))
    for name, experiment in settings.experiments.items():
        if "@" in name:
            yield ("experiments", name), 'leave "@" out of the name; it marks what-ifs'
        yield from _under(("experiments", name), _in_experiment(experiment, settings))
    for name, channel in settings.alerts.items():
        if (channel.webhook is None) == (channel.url is None):
            yield ("alerts", name), "give either `webhook` or `url`"
        for wanted in channel.experiments or []:
            yield from _known(("alerts", name, "experiments"), wanted, settings.experiments)
    if settings.schedule and (settings.schedule.every is None) == (settings.schedule.cron is None):
        yield ("schedule",), "give either `every` or `cron`"


def enrolment_span(experiment: Experiment, source: Source) -> tuple[datetime | None, ...]:
    """The first and last instants of enrolment in UTC, without a zone; None where unbounded."""
    first = experiment.phases[0].start if experiment.phases else None
    starts = filter(None, (instant(moment, source) for moment in (experiment.start, first)))
    return max(starts, default=None), instant(experiment.end, source, time.max)


def instant(moment: date | None, source: Source, of_day: time = time.min) -> datetime | None:
    """In UTC, without a zone."""
    if moment is None:
        return None
    local = moment if isinstance(moment, datetime) else datetime.combine(moment, of_day)
    naive = local.replace(tzinfo=None)
    margin = timedelta(days=2)  # keeps the years 1 and 9999 clear of overflow
    if not datetime.min + margin < naive < datetime.max - margin:
        return naive
    if local.tzinfo:
        return local.astimezone(UTC).replace(tzinfo=None)
    return times.utc_of(naive, source.timezone)


def _under(prefix: Key, mistakes: Iterator[Mistake]) -> Iterator[Mistake]:
    return (((*prefix, *key), text) for key, text in mistakes)


def _known(key: Key, name: str, valid: Collection[str]) -> Iterator[Mistake]:
    if name not in valid:
        yield key, f'there is no "{name}". {nearest(name, valid)}'


def _in_source(source: Source) -> Iterator[Mistake]:
    for url in (path for path in source.path if re.match(r"\w\w+://", path)):
        # The message quotes nothing, since such a URL may hold a secret.
        if not re.fullmatch(r"(s3|gs|az)://[\w.-]+(/.*)?", url) or re.search(r"\?[\w-]+=", url):
            yield (
                ("path",),
                "write a bucket as s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX."
                " Credentials and other hosts go in the environment",
            )
    if source.count and source.unit:
        yield ("unit",), "a source of totals has no units; remove `unit` or `count`"
    if source.cumulative and not source.count:
        yield ("cumulative",), "this is for sources of totals; name their `count` column"
    if source.time_format and not source.time:
        yield ("time_format",), "name the `time` column too"
    if source.cursor and not source.id:
        yield ("cursor",), "name the `id` column too, by which a revised row is known"
    if source.cursor and is_ignored(source, source.cursor):
        yield ("cursor",), "this column is in `ignore`, so it would never be read"
    yield from _in_database(source)


def _in_links(source: Source, settings: Settings) -> Iterator[Mistake]:
    for key in ("alias", "through"):
        if getattr(source, key) and not source.unit:
            yield (key,), "name the `unit` column too"
    if source.alias and column_key(source.alias) == column_key(source.unit or ""):
        yield ("alias",), "this is the `unit` column; name the column of the other id"
    if source.through is None:
        return
    yield from _known(("through",), source.through, settings.sources)
    if source.alias:
        yield ("through",), "a source of links is read as it is: there is only one hop"
    elif (links := settings.sources.get(source.through)) and not links.alias:
        yield ("through",), f"name the `alias` column under [sources.{source.through}]"


def _among_ignored(name: str, source: Source, settings: Settings) -> Iterator[Mistake]:
    if source.ignore:
        for column in Rules(name, source, [*settings.experiments.values()], datetime.min).named:
            if is_ignored(source, column):
                yield ("ignore",), f'the project reads the column "{column}", so it must be stored'


def _in_database(source: Source) -> Iterator[Mistake]:
    given = source.model_fields_set
    if source.database is None:
        for key in sorted(given & {"query", "lookback", "timeout"}):
            yield (key,), "this is for a database; name it in `database`, or remove this key"
        return
    if source.path:
        yield ("path",), "give either `path` or `database`"
    if not source.database.strip():
        yield ("database",), "write a URL, or `${VAR}` for one in the environment"
    if not (source.query or "").strip():
        yield ("database",), 'add the `query` that gives its rows, as "select * from orders"'
    for key in sorted(given & {"decimal", "delimiter", "encoding", "sheet", "on_rewrite"}):
        yield (key,), "this is for files; remove it"
    if "lookback" in given and not source.cursor:
        yield ("lookback",), "name the `cursor` too; without one, each run reads all the rows"


def _in_experiment(experiment: Experiment, settings: Settings) -> Iterator[Mistake]:
    if len(set(experiment.arms)) < len(experiment.arms) or "" in experiment.arms:
        yield ("arms",), "name each arm once, and none with an empty name"
    if experiment.split and len(experiment.split) != len(experiment.arms):
        yield ("split",), f"give one share for each of the {len(experiment.arms)} arms"
    if experiment.primary is not None:
        yield from _known(("primary",), experiment.primary, experiment.metrics)
    yield from _known(("source",), experiment.source, settings.sources)
    if (source := settings.sources.get(experiment.source)) is None:
        return
    if not source.arm:
        yield ("source",), f"name the `arm` column under [sources.{experiment.source}]"
    if source.through:
        yield ("source",), "exposures name their units themselves; `through` is for outcomes"
    start, end = enrolment_span(experiment, source)
    if (start or end) and not source.time:
        key = next(key for key in ("start", "end", "phases") if getattr(experiment, key))
        yield (key,), f'source "{experiment.source}" has no `time` column'
    if start and end and end < start:
        yield ("end",), "this is before `start`"
    yield from _in_phases(experiment, source)
    for key in ("covariates", "segments"):
        if getattr(experiment, key) and source.count:
            yield (key,), NEEDS_EVENTS
    if len({"enrolled_week", *experiment.segments}) <= len(experiment.segments):
        yield ("segments",), "name each column once; `enrolled_week` is there already"
    broken = {name: list(_among_parts(name, experiment)) for name in experiment.metrics}
    for name, metric in experiment.metrics.items():
        yield from _under(("metrics", name), iter(broken[name]))
        if not any(map(broken.get, [name, *experiment.built_from(name)])):
            yield from _under(("metrics", name), _in_metric(metric, experiment, settings))


def _in_phases(experiment: Experiment, source: Source) -> Iterator[Mistake]:
    phases, arms = experiment.phases, len(experiment.arms)
    if any(len(phase.split) != arms or not any(phase.split) for phase in phases):
        yield ("phases",), f"give each phase one share for each of the {arms} arms"
    elif phases and not any(all(phase.split) for phase in phases):
        yield ("phases",), "no phase gives every arm a share, so the arms cannot be compared"
    starts = [instant(phase.start, source) or datetime.min for phase in phases]
    if starts != sorted(set(starts)):
        yield ("phases",), "each phase must begin after the one before"


def _among_parts(name: str, experiment: Experiment) -> Iterator[Mistake]:
    for key, part in experiment.metrics[name].parts.items():
        if part not in experiment.metrics:
            yield from _known((key,), part, experiment.metrics)
        elif name in experiment.built_from(part):
            yield (key,), f'this makes a circle: "{part}" is itself built on "{name}"'


def _in_metric(metric: Metric, experiment: Experiment, settings: Settings) -> Iterator[Mistake]:
    name = experiment.source_of(metric)
    yield from _known(("source",), name, settings.sources)
    if name not in settings.sources:
        return
    exposures, outcomes = settings.sources[experiment.source], settings.sources[name]
    is_own = name == experiment.source
    if bool(exposures.count) != bool(outcomes.count):
        yield ("source",), "an experiment reads either events or totals, not both"
        return
    if outcomes.count and not outcomes.arm:
        yield ("source",), "name the `arm` column of this source"
    if not (outcomes.count or is_own or (exposures.unit and outcomes.unit)):
        yield ("source",), "outcomes join exposures by unit; name `unit` in both sources"
    if metric.window and not (exposures.time or outcomes.count):
        yield ("window",), "a window needs a `time` column in the experiment's source"
    yield from metric.mistakes(
        Reads(totals=bool(outcomes.count), exposures=is_own), experiment.metrics
    )

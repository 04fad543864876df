"""Finds every mistake in a project at once, and changes nothing."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from liftwatch.analysis.decision.outlook import check_rule
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.keys import Mistake
from liftwatch.flows.requests import utc_now
from liftwatch.storage.inspection.rehearsal import Rehearsal, rehearse
from liftwatch.storage.settings.project_file import read_document, sound_part, validate
from liftwatch.storage.settings.tables import Experiment


def check_project(folder: Path) -> tuple[Rehearsal, dict[str, list[str]]]:
    """Also gives the variables that each channel lacks, which the run's own shell may yet have."""
    from liftwatch.flows.channels import unset_variables

    document = read_document(folder)
    _, mistakes = validate(document)
    settings = sound_part(document)
    found = rehearse(folder, settings, utc_now())
    found.mistakes[:0] = [*mistakes, *rule_mistakes(settings.experiments.items())]
    lacking = {name: unset_variables(channel) for name, channel in settings.alerts.items()}
    return found, {name: variables for name, variables in lacking.items() if variables}


def rule_mistakes(experiments: Iterable[tuple[str, Experiment]]) -> Iterator[Mistake]:
    for name, experiment in experiments:
        try:
            check_rule(experiment.design)
        except UsageError as error:
            yield ("experiments", name, "rule"), str(error)

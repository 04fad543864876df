"""A project's concluded experiments, to learn a prior from."""

from pathlib import Path

from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.priors.past import PastExperiment
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.totals import published_definition, published_looks


def read_concluded(folder: Path) -> list[PastExperiment]:
    found = []
    with open_results(folder) as results:
        for row in results.rows(
            "select experiment from experiments where concluded_at is not null"
        ):
            name = row["experiment"]
            design = published_definition(results, name).experiment.design
            looks = published_looks(results, name)
            primary = looks.totals[design.primary]
            found.append(PastExperiment.from_looks(name, design, looks.enrolment, primary))
    if not found:
        raise UsageError(
            "this project has no concluded experiment to learn from. Mark those that are over "
            "with `liftwatch conclude`, or give a file: liftwatch prior learn past.csv"
        )
    return found

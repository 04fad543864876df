"""An experiment's settings and totals, read back from the published results."""

from typing import TYPE_CHECKING

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage.results.query import Results
from liftwatch.storage.settings.definition import Definition

if TYPE_CHECKING:
    from liftwatch.storage.state.stored_looks import StoredLooks


def published_definition(results: Results, name: str) -> Definition:
    [experiment] = results.experiments(name)
    if experiment["settings"] is None:
        raise LiftwatchError(f'"{name}" has no looks yet. {experiment["problem"] or ""}'.strip())
    return Definition.from_text(name, experiment["settings"])


def published_looks(results: Results, name: str) -> "StoredLooks":
    from liftwatch.storage.state.stored_looks import read_looks

    return read_looks(
        results.arrays, published_definition(results, name), "stored.enrolment", "stored"
    )

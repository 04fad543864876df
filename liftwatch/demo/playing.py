"""Delivers the demo's batches one by one, each followed by a run of the Prefect flow."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.demo import files, story
from liftwatch.flows.dispatch.launch import tracked
from liftwatch.project import Project
from liftwatch.storage import layout
from liftwatch.storage.results.overview import published_paths, read_overviews
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.series import read_series
from liftwatch.terminal import progress


def claim(folder: Path) -> list[files.Batch]:
    """The batches that no run has read: all in a new folder, fewer after an interruption."""
    if not files.holds_demo(folder):
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(
                f"{folder} holds other files, and the demo writes over none. Name a new folder: "
                "liftwatch demo DIR"
            )
        files.write_project_file(folder)
    if not layout.results_file(folder).exists():
        return files.batches()
    with open_results(folder) as results:
        read = {folder / path for path in published_paths(results)}
    return [batch for batch in files.batches() if not read.issuperset(batch.paths(folder))]


def play(folder: Path, batches: Sequence[files.Batch]) -> Iterator[str]:
    """Yields what to print, as it happens."""
    yield f"{story.opening()}\n"
    with ExitStack() as stack:
        with progress("Starting a temporary Prefect server"):
            stack.enter_context(tracked())
        yield story.header()
        for batch in batches:
            batch.write(folder)
            if not Project(folder).run().ok:
                raise LiftwatchError("the demo's run failed. Run `liftwatch demo` again to go on.")
            with open_results(folder) as results:
                [star] = read_overviews(results, story.STAR)
            yield story.batch(batch.day, star)
    with open_results(folder) as results:
        overviews = read_overviews(results)
        [looks] = read_series(results, [star])[star.name][star.design.primary]
    yield "\n" + story.rollercoaster(looks["naive"], looks["shrunk"])
    yield from (f"\n{text}" for text in story.ending(overviews))

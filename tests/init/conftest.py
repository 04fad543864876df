import tomllib

import exports
import pytest

from liftwatch.init.columns import Chosen
from liftwatch.init.draft import draft
from liftwatch.init.keys.writing import as_toml
from liftwatch.init.origins import profiles_of
from liftwatch.storage.settings.project_file import load_settings


class Drafted:
    """A draft as a run would read it, which shows that it is a sound project file."""

    def __init__(self, folder, result):
        self.text = as_toml(result.tables)
        (folder / "liftwatch.toml").write_text(self.text, encoding="utf-8")
        settings = load_settings(folder)
        self.document, self.notes = tomllib.loads(self.text), "\n".join(result.to_check)
        self.sources, self.experiments = settings.sources, settings.experiments
        self.experiment = next(iter(self.experiments.values()))
        self.seen, self.metrics = self.sources[self.experiment.source], self.experiment.metrics


@pytest.fixture
def drafted(tmp_path):
    def of(files, **chosen):
        exports.save(tmp_path, files)
        return Drafted(
            tmp_path, draft(profiles_of(tmp_path, list(files), [], []), Chosen(**chosen))
        )

    return of

"""A what-if is an experiment with some of its settings changed, named EXPERIMENT@NAME."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.project_file import validate
from liftwatch.storage.state.experiments import original_of


def vary(name: str, document: Mapping[str, Any], overrides: Mapping[str, Any]) -> Definition:
    original = original_of(name)
    table = deepcopy(document["experiments"][original])
    for dotted, value in overrides.items():
        *parents, key = dotted.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
            if not isinstance(inner, dict):
                raise UsageError(f'the what-if "{name}" sets {dotted}, but {parent} is no table.')
        inner[key] = value
    varied = {"sources": document["sources"], "experiments": {original: table}}
    settings, mistakes = validate(varied)
    if settings is None:
        listed = "; ".join(f"{'.'.join(map(str, key[2:]))}: {text}" for key, text in mistakes)
        raise UsageError(f'the what-if "{name}" has a mistake. {listed}')
    return replace(Definition.of(original, settings, varied), name=name)

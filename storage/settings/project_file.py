"""Reads `liftwatch.toml`, and reports every mistake in it with its place and remedy."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.analysis.keys import Key, Mistake, Table
from liftwatch.analysis.metrics import KINDS, table_of
from liftwatch.storage import layout
from liftwatch.storage.settings.consistency import inconsistencies
from liftwatch.storage.settings.tables import Experiment, Rule, Settings

_MERGED_BY_KEY = ("rule", "metrics")


def load_settings(folder: Path) -> Settings:
    return parse_settings(folder, read_document(folder))


def read_document(folder: Path) -> dict[str, Any]:
    """The project file as plain tables, with `[defaults]` folded into each experiment."""
    try:
        document = tomllib.loads(_text(folder))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        message = f"{layout.project_file(folder)} is not TOML in UTF-8: {error}"
        raise ProjectFileError(message) from None
    defaults, experiments = document.pop("defaults", {}), document.get("experiments")
    if not isinstance(defaults, dict):
        raise refusal(folder, [(("defaults",), "write a table, headed [defaults]")])
    if isinstance(experiments, dict):
        for name, table in experiments.items():
            experiments[name] = _with_defaults(table, defaults)
    return document


def parse_settings(folder: Path, document: Mapping[str, Any]) -> Settings:
    settings, mistakes = validate(document)
    if settings is None:
        raise refusal(folder, mistakes)
    return settings


def validate(document: Mapping[str, Any]) -> tuple[Settings | None, list[Mistake]]:
    """The settings, or else all their mistakes."""
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        mistakes: list[Mistake] = [(_key_of(item), _explain(item)) for item in error.errors()]
        return None, [*mistakes, *_among_sound_tables(document, mistakes)]
    mistakes = list(inconsistencies(settings))
    return None if mistakes else settings, mistakes


def sound_part(document: Mapping[str, Any]) -> Settings:
    """The settings that remain when each faulty key, or else its table, is left out."""
    while True:
        settings, mistakes = validate(document)
        if settings is not None:
            return settings
        # Without its `source`, a metric would read another one.
        keys = [key[:-1] if key[2:] and key[-1] == "source" else key for key, _ in mistakes]
        rest = _without(document, [_present(document, key) for key in keys])
        document = {} if rest == document else rest


class ProjectFileError(UsageError):
    mistakes: Iterable[Mistake] = ()


def refusal(folder: Path, mistakes: Iterable[Mistake]) -> ProjectFileError:
    """One error that lists `mistakes`, each under its line and key."""
    mistakes, lines = list(dict.fromkeys(mistakes)), _text(folder).splitlines()
    found = [
        f"{layout.project_file(folder)}{_line_of(key, lines)}: {'.'.join(map(str, key))}: {text}"
        for key, text in mistakes
    ]
    heading = f"the project file has {len(found)} mistakes\n" if len(found) > 1 else ""
    error = ProjectFileError(heading + "\n".join(found))
    error.mistakes = mistakes
    return error


def _text(folder: Path) -> str:
    try:
        return layout.project_file(folder).read_text(encoding="utf-8-sig")
    except NotADirectoryError:
        raise UsageError(f"{folder} is a file; name the folder that holds it.") from None
    except FileNotFoundError:
        raise UsageError(
            f"there is no liftwatch.toml in {folder.resolve()}. Name the project's folder with "
            "--project, draft a project with `liftwatch init FILE...`, or try `liftwatch demo`."
        ) from None


def _with_defaults(table: Any, defaults: dict[str, Any]) -> Any:
    if not isinstance(table, dict):
        return table
    merged = defaults | table
    for key in _MERGED_BY_KEY:
        if isinstance(table.get(key), dict) and isinstance(defaults.get(key), dict):
            # The experiment's own come first, since the first metric is the primary one.
            merged[key] = table[key] | defaults[key] | table[key]
    return merged


def _among_sound_tables(document: Mapping[str, Any], mistakes: list[Mistake]) -> list[Mistake]:
    """Inconsistencies that show once the faulty keys are left out, so that all come at once."""
    try:
        settings = Settings.model_validate(_without(document, [key for key, _ in mistakes]))
    except ValidationError:
        return []
    faulty = {key[:-1] for key, _ in mistakes} | {key for key, _ in mistakes}
    return [(key, text) for key, text in inconsistencies(settings) if key not in faulty]


def _without(table: Any, keys: list[Key]) -> Any:
    if not isinstance(table, Mapping):
        return table
    return {
        name: _without(value, [key[1:] for key in keys if key[:1] == (name,)])
        for name, value in table.items()
        if (name,) not in keys
    }


def _present(table: Any, key: Key) -> Key:
    """As much of `key` as `table` has."""
    if key and isinstance(table, Mapping) and key[0] in table:
        return (key[0], *_present(table[key[0]], key[1:]))
    return ()


def _key_of(error: ErrorDetails) -> Key:
    """pydantic puts a metric's type into the path, between its name and its keys."""
    path = error["loc"]
    if error["type"].startswith("union_tag"):
        return (*path, "type")
    return path[:4] + path[5:] if path[:3:2] == ("experiments", "metrics") else path


def _explain(error: ErrorDetails) -> str:
    path = error["loc"]
    match error["type"]:
        case "extra_forbidden" if len(path) == 6 and any(
            path[5] in table_of(kind).model_fields for kind in KINDS
        ):
            return f"a {path[4]} has no use for this key; remove it"
        case "union_tag_invalid":
            return "should be " + " or ".join(error["ctx"]["expected_tags"].rsplit(", ", 1))
        case "extra_forbidden":
            return f"unknown key. {nearest(str(path[-1]), _keys_beside(path))}"
        case "missing" | "union_tag_not_found":
            return "this key is required; add it"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "write a table here"
        case _:
            return error["msg"].removeprefix("Value error, ").replace("Input should", "should")


def _keys_beside(key: Key) -> list[str]:
    table: Any = Settings
    for part in key[:-1]:
        if isinstance(table, type) and issubclass(table, Table):
            table = table.model_fields[str(part)].annotation
            table = next((kind for kind in get_args(table) if type(None) in get_args(table)), table)
        else:
            table = get_args(table)[1] if get_origin(table) is dict else table_of(str(part))
    nested = {Settings: ["defaults"], Experiment: [f"rule.{name}" for name in Rule.model_fields]}
    return [*table.model_fields, *nested.get(table, [])]


def _line_of(key: Key, lines: list[str]) -> str:
    """ ", line N" for the line that sets the most of `key`."""
    wanted = [[str(part) for part in key]]
    if key[:1] == ("experiments",) and len(key) > 2:
        wanted.append(["defaults", *wanted[0][2:]])
    best, table = (0, ""), []
    for number, line in enumerate(lines, start=1):
        if header := re.match(r"\s*\[([^\]]+)\]", line):
            path = table = _dotted(header[1])
        elif setting := re.match(r"([^=#]+)=", line):
            path = table + _dotted(setting[1])
        else:
            continue
        for full in wanted:
            depth = len(path) + len(key) - len(full)
            if path == full[: len(path)] and depth > best[0]:
                best = (depth, f", line {number}")
    return best[1]


def _dotted(key: str) -> list[str]:
    return [part.strip().strip("\"'") for part in key.split(".")]


def json_schema() -> dict[str, Any]:
    """The JSON Schema of the project file, for editors."""
    schema = Settings.model_json_schema()
    # Any key of an experiment may come from [defaults], so neither table requires one.
    del schema["$defs"][Experiment.__name__]["required"]
    schema["properties"]["defaults"] = {"$ref": f"#/$defs/{Experiment.__name__}"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

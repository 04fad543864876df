"""The names that a folder or a glob passes over. What is named outright is always read."""

import re

_UNFINISHED = r".*\.(te?mp|part|partial|filepart|(cr)?download|inprogress|_copying_)|_temporary"
_ANYTHING = {
    "hidden": r"\..*",
    "temporary": rf"{_UNFINISHED}|~\$.*|#.*#",
    "a backup": r".*(~|\.bak|\.swp)",
    "another program's records": (
        r"_(started|committed)_.*|_success|_delta_log|_(common_|spark_)?metadata"
        r"|_symlink_format_manifest"
        r"|__macosx|__pycache__|thumbs\.db|desktop\.ini|.*\.(lock|crc|duckdb|wal)"
    ),
}
_FILES = _ANYTHING | {
    "a document": (
        r"(readme|licen[cs]e)(\.txt|\.rst)?|.*\.(md|html?|pdf|docx?|png|jpe?g|svg|toml|ya?ml)"
    ),
    "an unload's list of files or columns": (
        r".*manifest|manifest\.json|[0-9a-f-]{36}-manifest\.csv|.*\.metadata"
    ),
    "a script": r".*\.(py|r|sh|sql|ipynb)",
}
_ANY_FILE = re.compile("|".join(_FILES.values()), re.DOTALL)


def why_skipped(name: str, *, is_folder: bool) -> str | None:
    name = name.lower()
    if _ANY_FILE.fullmatch(name):  # one test for the many files that are data
        for why, pattern in (_ANYTHING if is_folder else _FILES).items():
            if re.fullmatch(pattern, name, re.DOTALL):
                return f"by its name, it is {why}; name it in `path` to have it read"
    return None

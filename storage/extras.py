"""The libraries that only some projects need, each installed by an extra of the package."""

from importlib.util import find_spec


def missing_extra(module: str, extra: str) -> str | None:
    """If `module` is not installed, the end of a sentence that begins with what needs it."""
    if find_spec(module):
        return None
    return f"needs the extra: pip install '.[{extra}]' in liftwatch's clone"

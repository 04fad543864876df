"""Importing the numerical libraries takes a third of a small update. This hides most of that."""

import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from threading import Thread

_UNUSED_OF_NUMPY = ("f2py", "testing")


def load_ahead(module: str) -> None:
    """In a thread, while the caller waits for DuckDB."""

    def load() -> None:
        with suppress(Exception):  # it will be raised again where the module is needed
            defer_unused()
            import_module(module)

    if module not in sys.modules:
        Thread(target=load).start()


def defer_unused() -> None:
    """scipy touches every part of numpy, which would load them all. Now each waits for its use."""
    numpy = import_module("numpy")
    for part in _UNUSED_OF_NUMPY:
        if (
            f"numpy.{part}" not in sys.modules
            and (spec := find_spec(f"numpy.{part}"))
            and spec.loader
        ):
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, part, module)

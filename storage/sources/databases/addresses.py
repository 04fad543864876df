"""A database's URL. It holds secrets, so no message quotes it and no file keeps it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

from liftwatch.storage.formats.limits import Refused

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL = re.compile(
    r"(?P<scheme>[a-z][\w+]*)://(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?]*)(?:\?(?P<options>.*))?",
    re.IGNORECASE,
)
_SECRET_OPTION = re.compile(
    r"\w*(?:pass|pwd|secret|token|key|credential)\w*=([^;]*)", re.IGNORECASE
)


@dataclass(frozen=True)
class Address:
    scheme: str
    file: Path
    """What it names, if the database is a file."""
    url: str = field(repr=False)
    identity: str = field(repr=False)
    """The same for two URLs that differ only in their secrets."""
    secrets: tuple[str, ...] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def address_of(template: str, folder: Path) -> Address:
    """Fills in each `${VAR}`. A file's path is relative to `folder`."""
    parts = _URL.fullmatch(_filled(template, folder).strip())
    if not parts:
        raise Refused(
            "`database` is no URL. Write one such as postgresql://user:password@host/name or "
            "duckdb:///file.duckdb."
        )
    scheme, user, password, host, path, options = (part or "" for part in parts.groups())
    if (user or host) and "@" in path + options:
        # A driver would take a piece of the password for the host, and look it up.
        raise Refused(
            "the URL has an @ after its host. In a password or an option, write @ as %40, "
            "/ as %2F, ? as %3F and # as %23."
        )
    scheme, plain = scheme.lower(), unquote(password)
    login = ":".join(quote(unquote(part), safe="") for part in [user, *filter(None, [password])])
    settings = [unquote_plus(option) for option in options.split("&")]
    secrets = {password, plain, *(s for each in settings for s in _SECRET_OPTION.findall(each))}
    secrets |= {s for each in options.split("&") for s in _SECRET_OPTION.findall(each)}
    secrets |= {quote(secret, safe="") for secret in secrets}
    public = sorted(filter(None, (_SECRET_OPTION.sub("", setting) for setting in settings)))
    return Address(
        scheme=scheme,
        file=folder / os.path.expanduser(unquote(host + path if host else path[1:])),  # noqa: PTH111 (a user may have no home)
        url=f"{scheme}://{login and login + '@'}{host}{path}{options and '?' + options}",
        identity=repr([user, host, path, public]),
        secrets=tuple(sorted(filter(None, secrets), key=len, reverse=True)),
    )


def _filled(template: str, folder: Path) -> str:
    values = {name: os.environ.get(name, "").strip() for name in _VARIABLE.findall(template)}
    if not all(values.values()):
        from dotenv import dotenv_values

        try:
            written = dotenv_values(folder / ".env")
        except (OSError, UnicodeError) as error:
            raise Refused(f"the project's .env cannot be read ({type(error).__name__}).") from None
        values = {name: value or written.get(name) or "" for name, value in values.items()}
    if unset := [name for name, value in values.items() if not value]:
        raise Refused(
            f"set {' and '.join(unset)} in the environment that liftwatch runs in, or in the "
            "project's .env."
        )

    def value(variable: re.Match[str]) -> str:
        is_password = template[: variable.start()][-1:] + template[variable.end() :][:1] == ":@"
        return quote(values[variable[1]], safe="") if is_password else values[variable[1]]

    return _VARIABLE.sub(value, template)

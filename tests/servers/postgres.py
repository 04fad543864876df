"""A real Postgres on loopback, which asks for a password and logs every statement."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "s3cret-Tr0ub4dor"


def programs():
    """The folder of the server's programs. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "log"
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        for path in (folder, folder / "password") if self._user else ():
            shutil.chown(path, self._user)
        options = "-U postgres -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._call("initdb", "-D", "data", *options.split())

    def url(self, database="postgres", user="postgres", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c log_statement=all"
        self._call("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """At once, as in a crash."""
        if (self.folder / "data" / "postmaster.pid").exists():
            self._call("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def run(self, statements, database="postgres"):
        """Gives what they print."""
        command = [*self.psql(database), "-c", statements]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def psql(self, database="postgres"):
        return [programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(database)]

    def _call(self, program, *arguments):
        command = [programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)


@contextmanager
def running():
    # Not under pytest's folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="liftwatch-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()

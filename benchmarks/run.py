"""Measures liftwatch beside its peers, on freshly drawn inputs, and prints the tables of
docs/performance.md.

    python benchmarks/run.py [PART ...]

Times are those of whole processes unless a row says otherwise. It needs Linux, about
25 GB of disk and half an hour; name parts to run fewer.
"""

import argparse
import gzip
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np
import per_look
import polars as pl
from inputs import Shop

from liftwatch import Project
from liftwatch.flows.dispatch.prefect_api import new_login
from liftwatch.flows.orchestration.server import LOOPBACK, local_server

HERE = Path(__file__).parent
# Under later releases of scipy, gbstats is slower.
PEERS = ["gbstats==0.8.0", "scipy==1.13.1"]
LIFTWATCH = Path(sys.executable).with_name("liftwatch")
BATCH = 9_524  # exposures; with their orders, 10,000 events
BATCHES = {"10,000 more events": False, "10,000 more events, a tenth of them late": True}
MEMORY_CAP = 4 * 10**9


def process(*command, env=None):
    """Its seconds and its peak memory in GB. A `run` cannot allocate over `MEMORY_CAP`."""

    def cap():
        if "run" in command:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    os.sync()  # or it would wait for what the last one wrote
    started, env = time.perf_counter(), os.environ | (env or {})
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env, preexec_fn=cap)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e9 * 1024


def seconds(*command, times=1):
    return statistics.median(process(*command)[0] for _ in range(times))


def liftwatch(shop, *arguments, times=1):
    return seconds(LIFTWATCH, *arguments, "--project", shop.folder, times=times)


def first_runs(shop):
    """Its first run, the script and the bare load: the medians of three, taken in turns."""
    script, taken = (sys.executable, HERE / "script.py", shop.folder, str(shop.metrics)), []
    for _ in range(3):
        shutil.rmtree(shop.folder / ".liftwatch", ignore_errors=True)
        (shop.folder / "results.duckdb").unlink(missing_ok=True)
        taken.append([liftwatch(shop, "run"), seconds(*script), seconds(*script, "load")])
    return map(statistics.median, zip(*taken, strict=True))


def updates(shop, units, *, late=False):
    return statistics.median(liftwatch(shop.add(units, late=late), "run") for _ in range(5))


def megabytes(shop):
    files = [shop.folder / "results.duckdb", *(shop.folder / ".liftwatch").rglob("*")]
    return sum(file.stat().st_size for file in files) / 1e6


def duration(value):
    unit, scale = ("s", 1) if value >= 0.1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{value * scale:.3g} {unit}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def faster(work, ours, theirs, peer):
    row(work, duration(ours), f"{peer}: {duration(theirs)}", f"{theirs / ours:,.1f}× as fast")


def within(work, ours, theirs, peer):
    row(work, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.2f}× as long")


class Bench:
    PARTS = ("script", "huge", "looks", "startup", "growth", "runs", "others")

    def __init__(self, folder, peers):
        self.folder, self.peers, self._loaded = folder, peers, {}

    def shop(self, units, **shape):
        return Shop(Path(tempfile.mkdtemp(dir=self.folder)), units, **shape)

    def loaded(self, units):
        """A project that has run once, and that run's seconds."""
        if units not in self._loaded:
            shop = self.shop(units).add(units)
            self._loaded[units] = shop, liftwatch(shop, "run")
        return self._loaded[units]

    def script(self):
        many = self.shop(5 * 10**6, experiments=50, metrics=5).add(5 * 10**6)
        first, script, _ = first_runs(many)
        within("50 experiments × 5 metrics, 100,000 units each: first run", first, script, "script")
        within("the same: 1,000 more units in each", updates(many, 50_000), script, "script")

        large = self.shop(10**7).add(10**7)
        first, script, load = first_runs(large)
        within("one experiment of 10 million units: first run", first, script, "script")
        within("one experiment of 10 million units: first run", first, load, "DuckDB's bare load")
        for work, late in BATCHES.items():
            faster(f"the same: {work}", updates(large, BATCH, late=late), script, "script")
        self._loaded[10**7] = large, first

    def huge(self):
        shop, (tenth, first) = self.shop(10**8), self.loaded(10**7)
        for _ in range(10):
            shop.add(10**7)
        taken, memory = process(LIFTWATCH, "run", "--project", shop.folder)
        within("100 million units: first run", taken, first, "10 million")
        row("its peak memory", f"{memory:.1f} GB", f"a cap of {MEMORY_CAP / 1e9:g} GB", "")
        for work, late in BATCHES.items():
            ours, small = (updates(each, BATCH, late=late) for each in (shop, tenth))
            within(f"the same: {work}", ours, small, "10 million")
        row("then `report`, 100,000 looks", duration(self.report(shop)), "", "")
        shutil.rmtree(shop.folder)

    def looks(self):
        if not self.peers:  # gbstats needs an older numpy than liftwatch
            venv.create(self.folder / "peers", with_pip=True)
            self.peers = self.folder / "peers/bin/python"
            subprocess.run([self.peers, "-m", "pip", "install", "--quiet", *PEERS], check=True)
        for measured in per_look.measure(self.peers):
            faster(*measured)

    def startup(self):
        shop, _ = self.loaded(10**7)
        project = ("--project", shop.folder)
        for work, arguments in [
            ("`run` with nothing new", ("run", *project)),
            ("`status`", ("status", *project)),
            ("`sql`", ("sql", "from latest", *project)),
            ("`compare`", ("compare", "245/518", "240/482")),
            ("`--help`", ("--help",)),
        ]:
            commands = (LIFTWATCH, *arguments), (sys.executable, "-c", "import duckdb, polars")
            pairs = [[seconds(*command) for command in commands] for _ in range(11)]
            within(
                work,
                *map(statistics.median, zip(*pairs, strict=True)),
                "`import duckdb, polars`",
            )

    def growth(self):
        def files(count):
            shop = self.shop(count * 100)
            for _ in range(count // 2):
                shop.add(200)
            return liftwatch(shop, "run"), liftwatch(shop, "run", times=5)

        works = ("5,000 small files: first `run`", "the same: `run` with nothing new")
        for work, large, tenth in zip(works, files(5000), files(500), strict=True):
            within(work, large, tenth, "a tenth as many")

    def runs(self):
        shop, taken, sizes = self.shop(10**6), [], []
        for _ in range(1000):
            project = Project(shop.add(1000).folder)
            started = time.process_time()
            assert project.run().ok
            taken.append(time.process_time() - started)
            sizes.append(megabytes(shop))
        last, early = statistics.median(taken[-100:]), statistics.median(taken[:100])
        within(
            "1,000 runs in a row from Python, 1,000 units each: CPU time of the last 100",
            last,
            early,
            "the first 100",
        )
        at_once = self.shop(10**6).add(10**6)
        liftwatch(at_once, "run")
        once = megabytes(at_once)
        row(
            "the store after them",
            f"{sizes[-1]:.0f} MB",
            f"loaded at once: {once:.0f} MB",
            f"{sizes[-1] / once:.2f}× as large",
        )

    def report(self, shop):
        return liftwatch(shop, "report", "--output", self.folder / "report.html")

    def others(self):
        heading("work", "small", "large", "sizes")
        shops = [self.loaded(units)[0] for units in (10**4, 10**7)]
        units = "10,000 and 10 million units"

        def both(work, measure, inputs=shops, sizes=units):
            row(work, *(duration(measure(each)) for each in inputs), sizes)

        both("`rerun`", lambda shop: liftwatch(shop, "rerun", "e0"))
        both("`report`", self.report)
        both("`verify`", lambda shop: liftwatch(shop, "verify", "e0"))
        both(
            "`sql`, all of `trajectory` as CSV",
            lambda s: liftwatch(s, "sql", "from trajectory", "--format=csv"),
        )
        both(
            "`plan`", self.plan, (200, 2000), "200 and 2,000 experiments of 100 looks per scenario"
        )
        both("`prior learn`", self.learn, (30, 3000), "30 and 3,000 experiments")
        for form in ("csv", "csv.gz", "semicolons.csv", "parquet", "jsonl", "xlsx"):
            both(
                f"first `run` from {form}",
                lambda n, form=form: self.read(form, n),
                (10**4, 10**6),
                "10,000 and a million units",
            )
        self.flows(shops, both)

    def plan(self, experiments):
        options = ["--baseline=0.05", "--traffic=5000", "--days=20", f"--runs={experiments}"]
        return seconds(LIFTWATCH, "plan", *options)

    def learn(self, experiments):
        rng, path = np.random.default_rng(), self.folder / "catalogue.csv"
        rates = 0.05 * np.exp(rng.normal(0, 0.05, 2 * experiments))
        columns = {"experiment": np.arange(2 * experiments) // 2, "arm": ["a", "b"] * experiments}
        pl.DataFrame(
            columns | {"units": 20_000, "converters": rng.binomial(20_000, rates)}
        ).write_csv(path)
        return seconds(LIFTWATCH, "prior", "learn", path)

    def read(self, form, units):
        shop = self.shop(units).add(units, suffix="parquet")
        for path in list(shop.folder.glob("*/*.parquet")):
            frame, target = pl.read_parquet(path), path.with_suffix(f".{form}")
            path.unlink()
            match form:
                case "csv":
                    frame.write_csv(target)
                case "csv.gz":
                    target.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
                case "semicolons.csv":
                    text = frame.write_csv(
                        separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S"
                    )
                    target.write_text(f"Export\n\n{text}", encoding="utf-16")
                case "parquet":
                    frame.write_parquet(target)
                case "jsonl":
                    frame.write_ndjson(target)
                case "xlsx":
                    frame.write_excel(target)
        return liftwatch(shop, "run")

    def flows(self, shops, both):
        with local_server(
            self.folder / "prefect", LOOPBACK, [0], new_login(), os.environ
        ) as server:
            server.wait_until_ready()
            api = {"PREFECT_API_URL": server.api.url, "PREFECT_API_AUTH_STRING": server.api.login}

            def tracked(shop):
                folder = shop.add(BATCH, late=True).folder
                return process(LIFTWATCH, "run", "--project", folder, env=api)[0]

            both("`run` with 10,000 new events as a Prefect flow", tracked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(Bench.PARTS)}")
    parser.add_argument("--peers", type=Path, help="a Python that has gbstats already")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(Bench.PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.peers)
        heading("work", "liftwatch", "beside", "ratio")
        for part in options.parts or Bench.PARTS:
            getattr(bench, part)()


if __name__ == "__main__":
    main()

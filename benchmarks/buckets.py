"""Times whole runs from files, from MinIO on loopback, and from a Delta table there.

    python benchmarks/buckets.py

It needs `minio` on the PATH, and the extras `buckets`, `delta` and `test`.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from deltalake import write_deltalake
from inputs import Shop

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from servers.clouds import Cloud, serving
from servers.minio import Minio, Relay

SIZES = {"2,000 small files": (200_000, 1000), "40 large files": (10_000_000, 20)}
"""Units, and files for each of the two sources."""


def timed_run(folder):
    """Seconds, and the peaks of memory and of scratch files in MB."""
    started, memory, disk = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "liftwatch", "run", "--project", folder]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, psutil.Error):
            memory = max(memory, process.memory_info().rss)
            walk = os.walk(folder / ".liftwatch" / "scratch")
            disk = max(disk, sum(Path(at, n).stat().st_size for at, _, ns in walk for n in ns))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    assert process.returncode == 0
    return time.perf_counter() - started, memory >> 20, disk >> 20


def measure(label, shop, bucket):
    settings = (shop.folder / "liftwatch.toml").read_text()
    for source in ("assignments", "orders"):
        bucket.mirror(shop.folder / source, f"objects/{source}")
        rows = pl.read_csv(shop.folder / source, try_parse_dates=True).to_arrow()
        write_deltalake(table := shop.folder / "tables" / source, rows)
        bucket.mirror(table, f"tables/{source}")
    places = {
        "on disk": shop.folder,
        "in a bucket": f"{bucket.url}/objects",
        "as two Delta tables in a bucket": f"{bucket.url}/tables",
    }
    for name, place in places.items():
        (folder := shop.folder / name).mkdir()
        (folder / "liftwatch.toml").write_text(settings.replace('path = "', f'path = "{place}/'))
        (first, memory, disk), (quiet, *_) = timed_run(folder), timed_run(folder)
        print(f"| {label} {name} | {first:.1f} s | {memory} MB | {disk} MB | {quiet:.1f} s |")


def main():
    with tempfile.TemporaryDirectory() as temporary, serving(Cloud()) as cloud:
        minio = Minio(folder := Path(temporary))
        cloud.confine(pytest.MonkeyPatch(), folder, s3=f"http://127.0.0.1:{minio.port}")
        try:
            minio.start()
            for label, (units, files) in SIZES.items():
                shop = Shop(folder / label, units)
                for _ in range(files):
                    shop.add(units // files)
                with Relay(minio) as bucket:
                    measure(label, shop, bucket)
        finally:
            minio.kill()


if __name__ == "__main__":
    main()

"""Each feature through each interface, on disk and on S3 with 20 ms added to each request. It needs `minio` on PATH.

python -m benchmarks.interfaces [WORD ...]    the rows whose titles hold one of these words, or all
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from benchmarks.interfaces import baselines
from benchmarks.interfaces.cases import BASELINE, Case, Place, cases, write_inputs
from benchmarks.process import GEOMTASKS, measure
from tests import servers
from tests.flaky_proxy import FlakyProxy

DELAY = 0.02


@contextmanager
def slow_s3(folder: Path) -> Iterator[tuple[str, str]]:
    """A bucket's URL and the server's own address. The environment names a proxy in front of it."""
    port = servers.free_port()
    direct = f"http://127.0.0.1:{port}"
    os.environ.update(servers.s3_environment(port))

    def delay(addresses: multiprocessing.SimpleQueue) -> None:
        addresses.put(FlakyProxy(direct, delay=DELAY).url)
        time.sleep(1e6)

    forking = multiprocessing.get_context("fork")
    forking.Process(target=delay, args=[addresses := forking.SimpleQueue()], daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = addresses.get()
    with servers.minio(folder, port):
        yield servers.make_bucket("interfaces", port), direct


def in_process(call: object) -> float:
    with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
        started = time.perf_counter()
        call()
        return time.perf_counter() - started


def row(case: Case, disk: Place, s3: Place, prefect: str) -> list[float | None]:
    """Seconds for the command, the call and the flow in each place, and then for the baseline in both forms."""
    seconds = []
    for place in (disk, s3):
        flow = {**os.environ, "PREFECT_API_URL": prefect}
        if place is disk and not case.is_job:
            in_process(case.call(place))
        seconds += [
            case.command and measure(GEOMTASKS, *case.command(place)).seconds,
            in_process(case.call(place)),
            measure(GEOMTASKS, *case.command(place), environment=flow).seconds if case.is_job else None,
        ]
    if not case.baseline:
        return [*seconds, None, None]

    def call() -> None:
        name, *arguments = case.baseline(disk)
        getattr(baselines, name)(*arguments)

    script = measure(*BASELINE, *case.baseline(disk)).seconds if case.command else None
    return [*seconds, script, None if case.is_job else min(in_process(call) for _ in range(2))]


def main(folder: Path, words: list[str]) -> None:
    os.environ.update(PREFECT_HOME=str(folder / "prefect"), PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")
    port = servers.free_port()
    with slow_s3(folder) as (bucket, direct), servers.prefect(port, folder / "server"):
        disk, s3 = Place(str(folder / "files")), Place(bucket, direct)
        in_process(lambda: write_inputs(disk, s3))
        print("| seconds | command | Python | flow | S3: command | Python | flow | baseline: script | call |")
        for case in cases():
            if not words or any(word in case.title for word in words):
                seconds = row(case, disk, s3, f"http://127.0.0.1:{port}/api")
                print(f"| {case.title} |", *(f"{s:.{2 + (s >= 10)}g} |" if s else "|" for s in seconds), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1:])

"""Random kills and outages, each followed by the same command, against an unbroken run. It needs `minio` on PATH.

python -m benchmarks.faults [COUNT]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import geomtasks
from benchmarks.process import GEOMTASKS, match
from geomtasks.errors import InputError
from tests import servers
from tests.scenes import contents, write_views

FAULTS = ("kill -9", "Ctrl-C", "worker killed", "MinIO killed")
FLAGS = ("--pairs", "retrieval", "--neighbours", "4")
FAULTS_PER_STORE = 5


def committed(store: str) -> tuple[int, int]:
    with suppress(InputError):
        state = geomtasks.open(store).status()
        return state["images"], state["pairs_tried"]
    return 0, 0


def main(folder: Path, count: int) -> None:
    port, chance, seen = servers.free_port(), random.Random(0), Counter()
    os.environ.update(servers.s3_environment(port))
    for scene in ("astronaut", "coffee", "immunohistochemistry", "hubble_deep_field"):
        for copy in "abcd":
            write_views(folder / "images" / copy, scene, range(5))
    minio = servers.minio(folder, port)
    try:
        bucket = servers.make_bucket("faults", port)
        seconds = sum(match(folder / "images", f"{bucket}/unbroken", *FLAGS).summary["stages"].values())
        expected, number = contents(f"{bucket}/unbroken"), 0
        while seen.total() < count:
            store, before = f"{bucket}/{(number := number + 1)}", (0, 0)
            for _ in range(min(FAULTS_PER_STORE, count - seen.total())):
                run = psutil.Popen(
                    [GEOMTASKS, "match", folder / "images", store, *FLAGS],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                )
                run.stderr.readline()  # The dashboard's address: work is about to begin.
                time.sleep(chance.uniform(0, seconds / 2))
                if run.poll() is not None:
                    break
                seen[fault := chance.choice(FAULTS)] += 1
                with suppress(psutil.NoSuchProcess, IndexError):
                    if fault == "worker killed":
                        chance.choice(run.children()[0].children()).kill()
                    elif fault == "MinIO killed":
                        minio.stop()
                        time.sleep(chance.uniform(0, 5))
                        minio = servers.minio(folder, port)
                        servers.make_bucket(f"ready{seen.total()}", port)
                    else:
                        run.send_signal(signal.SIGKILL if fault == "kill -9" else signal.SIGINT)
                errors = run.communicate()[1].decode()
                assert "Traceback" not in errors, errors
                now = committed(store)
                assert now[0] >= before[0] and now[1] >= before[1], f"{fault} lost committed work"
                before = now
                if run.returncode == 0:
                    break
            match(folder / "images", store, *FLAGS)
            assert contents(store) == expected, f"{store} differs from the unbroken run"
        print(f"{dict(seen)} over {number} stores: nothing lost, and each equal to the unbroken run")
    finally:
        minio.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 50)

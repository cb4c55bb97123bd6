import errno
import itertools
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest

import geomtasks
from geomtasks.errors import DamagedStoreError, StorageError
from geomtasks.io import location
from tests import servers
from tests.flaky_proxy import FlakyProxy
from tests.scenes import contents, write_views


def start(*words, **environment):
    line = [str(word) for word in (servers.BIN / "geomtasks", "match", *words)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={**os.environ, **environment})


def commits(store):
    return len(list(store.glob("log/0*")))


def test_kills_at_any_moment_leave_the_result_of_an_unbroken_run(images, tmp_path, cluster, match, unbroken):
    store, random = tmp_path / "store", np.random.default_rng(0)
    for _ in range(4):
        before, run = commits(store), start(images, store, "--cluster", cluster)
        servers.wait_until(lambda: commits(store) > before or run.poll() is not None)  # noqa: B023
        time.sleep(random.uniform(0, 0.05))
        run.kill()
        run.communicate()
    match(images, store)
    assert contents(store) == unbroken


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_leaves_no_worker_and_no_traceback(images, tmp_path, match, unbroken, how):
    run = start(images, tmp_path / "store", "--workers", 1)
    family = servers.wait_until(lambda: len(c := psutil.Process(run.pid).children(recursive=True)) > 1 and c)
    run.send_signal(how)
    _, errors = run.communicate()
    assert run.returncode != 0 and b"Traceback" not in errors
    servers.wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 20)
    match(images, tmp_path / "store")
    assert contents(tmp_path / "store") == unbroken


def test_the_disk_filling_at_every_single_write_loses_nothing(tmp_path, monkeypatch):
    """The workers are threads of this process, so that their writes fail in turn too."""
    from distributed import LocalCluster

    images, unfinished = write_views(tmp_path / "images", "coffee", range(2)), location._unfinished
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, silence_logs=50, **loopback) as threads:
        geomtasks.run_match(images, tmp_path / "whole", cluster=threads.scheduler_address)
        for allowed in itertools.count():
            store, writes = tmp_path / str(allowed), itertools.count()

            def fill(path, allowed=allowed, writes=writes):
                if path.parent.name != "writer" and next(writes) >= allowed:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return unfinished(path)

            with monkeypatch.context() as patch:
                patch.setattr(location, "_unfinished", fill)
                try:
                    geomtasks.run_match(images, store, cluster=threads.scheduler_address)
                    break
                except StorageError as error:
                    assert "No space left" in str(error)
            geomtasks.run_match(images, store, cluster=threads.scheduler_address)
            assert contents(store) == contents(tmp_path / "whole")
    assert allowed > 15


@pytest.mark.s3
def test_dropped_and_delayed_requests_are_retried(images, s3, command, unbroken):
    for path in images.iterdir():
        location.Location(f"{s3}/images/{path.name}").write(path.read_bytes())
    with FlakyProxy(os.environ["AWS_ENDPOINT_URL"], drop=0.04, delay=0.01) as proxy:
        run = command("match", f"{s3}/images", f"{s3}/store", "--workers", 1, AWS_ENDPOINT_URL=proxy.url)
    assert run.returncode == 0, run.stderr
    assert proxy.dropped > 2 and contents(f"{s3}/store") == unbroken


def test_a_stopped_minio_ends_the_run_in_one_line_and_the_next_finishes(images, tmp_path, command, unbroken):
    port, data = servers.free_port(), tmp_path / "data" / "bucket" / "store"
    endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    with servers.minio(tmp_path, port):
        run = start(images, f"{servers.make_bucket('bucket', port)}/store", "--workers", 1, **endpoint)
        servers.wait_until(lambda: commits(data) >= 2)
    last_line = run.communicate()[1].decode().splitlines()[-1]
    assert run.returncode == 1 and last_line.startswith("error: cannot") and "s3://bucket/store" in last_line
    with servers.minio(tmp_path, port):
        servers.make_bucket("ready", port)
        assert command("match", images, "s3://bucket/store", "--workers", 1, **endpoint).returncode == 0
        refused = command("status", "s3://bucket/store", AWS_SECRET_ACCESS_KEY="wrong", **endpoint)
        assert "credentials were refused" in refused.stderr and len(refused.stderr.splitlines()) == 1
        import s3fs

        s3fs.S3FileSystem(endpoint_url=endpoint["AWS_ENDPOINT_URL"]).get(
            "bucket/store", tmp_path / "copy", recursive=True
        )
    assert contents(tmp_path / "copy") == unbroken


DAMAGED = [
    "features/*/descriptors/c.0.0",
    "features/*/keypoints/c.0.0",
    "pairs/*/inliers/c.0.0",
    "index/*/image0/c.0",
    "index/*/keypoints/c.0.0",
    "index/*/zarr.json",
    "log/0*/zarr.json",
    "zarr.json",
]


@pytest.mark.parametrize(("pattern", "how"), list(zip(DAMAGED, itertools.cycle(["flip", "delete", "cut"]))))
def test_reading_names_a_damaged_file_and_verify_recomputes_it(match, images, tmp_path, unbroken, pattern, how):
    match(images, store := tmp_path / "store")
    for path in sorted(store.glob(pattern))[-1 if pattern.startswith("log") else 0 :]:
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2] if how == "cut" else bytes(byte ^ 1 for byte in data))
        if how == "delete":
            path.unlink()
    with pytest.raises(DamagedStoreError, match=pattern.split("/")[-1]):
        contents(store)
    match(images, store, verify=True)
    assert contents(store) == unbroken


def test_a_run_repairs_the_damage_that_it_meets(match, images, tmp_path, unbroken):
    match(images, store := tmp_path / "store", pairs="sequential", neighbours=1)
    shutil.rmtree(next(store.glob("features/????????????????")))
    match(images, store, pairs="auto")
    assert contents(store) == unbroken

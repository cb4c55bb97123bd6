import json
import os
import signal
import subprocess
import time
from pathlib import Path

import httpx
import psutil
import pytest
from distributed import Client, Event

import geomtasks
from geomtasks.errors import InputError
from tests import servers
from tests.scenes import contents, write_views

DEPLOY = Path(__file__).parents[2] / "deploy"


def post(api, path, **body):
    """Through Prefect's own client, which asks again when the server's SQLite database is busy."""
    from prefect.client.orchestration import SyncPrefectClient

    with SyncPrefectClient(api) as client:
        return client.request("POST", path, json=body).json()


def ask(api, what, **query):
    return post(api, f"/{what}/filter", **query)


def test_a_configured_server_gets_the_stages_as_tasks_and_a_summary(prefect_server, command, cluster, tmp_path):
    images = write_views(tmp_path / "images", "coffee", range(3))
    (images / "<b>.jpg").write_text("text")
    run = command("match", images, tmp_path / "store", "--cluster", cluster, "--json", PREFECT_API_URL=prefect_server)
    assert run.returncode == 0 and json.loads(run.stdout)["pairs_verified"] == 3
    geomtasks.run_match(images, tmp_path / "direct", cluster=cluster)
    assert contents(tmp_path / "store") == contents(tmp_path / "direct")

    (flow_run,) = [r for r in ask(prefect_server, "flow_runs") if r["parameters"].get("images") == str(images)]
    own = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
    stages = {stage.__name__ for stage in geomtasks.run_match.stages}
    assert flow_run["state_type"] == "COMPLETED"
    assert servers.wait_until(lambda: {task["name"] for task in ask(prefect_server, "task_runs", **own)} == stages, 60)
    artifacts = {artifact["type"]: artifact["data"] for artifact in ask(prefect_server, "artifacts", **own)}
    assert artifacts["progress"] == 100
    assert "3 verified" in artifacts["markdown"] and "&lt;b&gt;.jpg" in artifacts["markdown"]


def test_a_mistake_in_a_flow_is_still_one_line(prefect_server, command, tmp_path):
    run = command("match", tmp_path / "missing", tmp_path / "store", PREFECT_API_URL=prefect_server)
    assert run.returncode == 1 and len(run.stderr.splitlines()) == 1 and "does not exist" in run.stderr


def test_the_deployments_deploy_and_a_process_worker_runs_and_cancels_one(prefect_server, cluster, tmp_path):
    images = write_views(tmp_path / "images", "coffee", range(2))
    variables = {
        "GEOMTASKS_IMAGES": str(images),
        "GEOMTASKS_STORE": str(tmp_path / "store"),
        "GEOMTASKS_CLUSTER": cluster,
    }
    environment = {**os.environ, **variables, "PREFECT_API_URL": prefect_server, "PREFECT_WORKER_QUERY_SECONDS": "1"}
    post(prefect_server, "/work_pools/", name="geomtasks", type="process")
    deploy = [servers.BIN / "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", DEPLOY / "prefect.yaml"]
    subprocess.run(deploy, env=environment, cwd=tmp_path, check=True, capture_output=True)

    deployments = {d["entrypoint"].rpartition(".")[2]: d for d in ask(prefect_server, "deployments")}
    assert set(deployments) == {f"{job}_flow" for job in ("match", "triplets", "train", "evaluate", "learn", "study")}
    assert all(d["schedules"] and d["global_concurrency_limit"]["limit"] == 1 for d in deployments.values())
    assert [job for job, d in deployments.items() if d["schedules"][0]["active"]] == ["match_flow"]
    create = f"/deployments/{deployments['match_flow']['id']}/create_flow_run"
    run = post(prefect_server, create)
    with servers.Server(servers.BIN / "prefect", "worker", "start", "--pool", "geomtasks", cwd=tmp_path, **environment):
        assert servers.wait_until(lambda: final_state(prefect_server, run["id"]), 200) == "COMPLETED"
        assert geomtasks.open(tmp_path / "store").pair("coffee0.jpg", "coffee1.jpg")

        with Client(cluster, set_as_default=False) as client:
            gate = Event(client=client)  # Holds both workers, so that the next run's tasks wait until it is cancelled.
            blockers = [client.submit(gate.wait, 200, workers=[worker], pure=False) for worker in client.nthreads()]

            def waiting():
                return sum(map(len, client.processing().values())) - len(blockers)

            try:
                run = post(prefect_server, create)
                servers.wait_until(waiting)
                post(prefect_server, f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
                assert servers.wait_until(lambda: final_state(prefect_server, run["id"])) == "CANCELLED"
                servers.wait_until(lambda: not waiting(), 30)
            finally:
                gate.set()


def final_state(api, run_id):
    time.sleep(0.2)  # Quicker asking would keep the server and its database busy.
    state = ask(api, "flow_runs", flow_runs={"id": {"any_": [run_id]}})[0]["state_type"]
    return state if state in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") else None


def test_serve_does_only_the_new_work_on_each_scheduled_run_and_stops_cleanly(tmp_path):
    images, store = write_views(tmp_path / "images", "coffee", range(2)), tmp_path / "store"
    port, dashboard = servers.free_port(), servers.free_port()
    (tmp_path / "serve.toml").write_text(
        f"workers = 1\nprefect-port = {port}\ndashboard_port = {dashboard}\n"
        '[jobs.coffee]\nevery = "10s"\nimages = "images"\nstore = "store"\nmax-features = 300\n'
    )

    def last_run(count):
        state = geomtasks.open(store).status() if (store / "log" / "0000000001").exists() else {"images": 0}
        return state["images"] == count and not state["writer"] and state["last_runs"]["match"]

    serve = subprocess.Popen(
        [servers.BIN / "geomtasks", "serve", tmp_path / "serve.toml"], stdout=subprocess.PIPE, text=True
    )
    try:
        assert serve.stdout.readline() == f"Prefect dashboard: http://127.0.0.1:{port}\n"
        assert httpx.get(serve.stdout.readline().split()[-1], timeout=60).is_success
        assert servers.wait_until(lambda: last_run(2))["computed"] == {"extract": 2, "match": 1}
        write_views(images, "coffee", [2])
        assert servers.wait_until(lambda: last_run(3))["computed"] == {"extract": 1, "match": 2, "judge": 3}
        family = psutil.Process(serve.pid).children(recursive=True)
    finally:
        serve.send_signal(signal.SIGTERM)
        serve.communicate(timeout=90)
    assert serve.returncode == 0
    servers.wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 20)


JOB = '[jobs.a]\nimages = "photos"\nstore = "store"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JOB + "every = 0", "jobs.a.every: give a time"),
        (JOB + 'every = "often"', "jobs.a.every"),
        (JOB + 'cron = "at noon"', "jobs.a: .*cron"),
        (JOB + 'cron = "0 2 * * *"\ntimezone = "Mars"', "jobs.a: .*Mars"),
        (JOB + 'cron = "0 2 * * *"\nevery = 60', "not both"),
        (JOB + "colour = 1", "jobs.a: colour: there is no such setting"),
        (JOB + "every = 10 min", "line 4"),
        ('[jobs.a]\nstore = "store"', "jobs.a: images: field required"),
        ("", "jobs: field required"),
    ],
)
def test_a_wrong_settings_file_is_refused_with_its_cause(tmp_path, text, cause):
    from geomtasks.flows import serve

    (tmp_path / "serve.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        serve(tmp_path / "serve.toml")


def test_a_settings_file_saved_on_windows_reads_the_same(tmp_path):
    from geomtasks.settings.serve import ServeSettings

    text = (DEPLOY / "geomtasks.toml").read_text()
    (tmp_path / "windows.toml").write_text(text, "utf-8-sig", newline="\r\n")
    settings = ServeSettings.read(tmp_path / "windows.toml")
    assert settings == ServeSettings.read(DEPLOY / "geomtasks.toml")
    assert settings.jobs["survey"].every.total_seconds() == 600

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from distributed import Client

import geomtasks
from geomtasks.errors import GeomtasksError, InputError
from geomtasks.io.location import Location
from geomtasks.io.store.evaluations import read_scores
from geomtasks.io.store.learning_status import learning_status, learning_text
from geomtasks.io.store.models import checkpoints
from geomtasks.io.store.triplets import Triplets
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.train import job, team
from geomtasks.learning.corners import corner_error
from geomtasks.learning.schedules import Schedule
from geomtasks.learning.weights import shipped_photos
from tests import servers
from tests.photos import NAMES, arrays, same, write_photos

QUICK = {"batch": 2, "from_scratch": True}


@pytest.fixture(scope="module")
def original(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("learning")
    geomtasks.run_triplets(write_photos(folder / "photos"), folder / "store", per_image=2, cluster=cluster)
    return folder / "store"


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


@pytest.fixture
def train(cluster):
    return partial(geomtasks.run_train, cluster=cluster)


@pytest.fixture
def evaluate(cluster):
    return partial(geomtasks.run_evaluate, cluster=cluster)


def latest(store, name="iterative"):
    return checkpoints(geomtasks.open(store).version).get(name)


def weights(store, name="iterative"):
    return latest(store, name).read("weights")["weights"].tobytes()


@pytest.mark.parametrize("fresh", [False, True])
def test_a_run_taken_further_equals_an_unbroken_one(train, store, fresh):
    train(store, name="unbroken", steps=4, fresh=fresh, **QUICK)
    train(store, name="resumed", steps=2, fresh=fresh, **QUICK)
    assert train(store, name="resumed", steps=4, dry_run=True)["pending"]["steps"] == 2
    assert train(store, name="resumed", steps=4)["computed"] == {"steps": 2}
    assert weights(store, "resumed") == weights(store, "unbroken")
    assert train(store, name="resumed")["computed"] == {}
    state = latest(store, "resumed").state()
    assert len(state.loss) == 4 and state.validation[:, 0].tolist() == [2, 4]


@pytest.mark.gpu
def test_a_real_gpu_cuts_triplets_trains_resumes_and_evaluates(original, tmp_path):
    store, on_gpu = tmp_path / "store", {"device": "cuda", "workers": 2}
    geomtasks.run_triplets(original.with_name("photos"), store, per_image=2, **on_gpu)
    assert abs(arrays(store)[0] - 1.0 * arrays(original)[0]).max() <= 2
    geomtasks.run_train(store, steps=10, **on_gpu)
    assert geomtasks.run_train(store, steps=20, **on_gpu)["computed"] == {"steps": 10}
    assert geomtasks.run_evaluate(store, model=["iterative"], **on_gpu)["models"]["iterative"]["mace"] < 0.05


def test_a_nan_loss_ends_in_one_line_and_keeps_the_last_good_checkpoint(train, store, monkeypatch):
    class Exploding(Schedule):
        def rate_at(self, step):
            return 1e30

    train(store, steps=2, **QUICK)
    good = weights(store)
    monkeypatch.setattr(job, "default_schedule", lambda *_: Exploding(10, 2, 1))
    for steps in (3, 9):  # In the first, only the last update is bad.
        with pytest.raises(GeomtasksError, match=r"NaN or infinite at step [34];"):
            train(store, steps=steps)
        assert weights(store) == good


def test_a_run_that_diverged_before_any_checkpoint_takes_a_new_rate(train, store):
    with pytest.raises(GeomtasksError, match="NaN"):
        train(store, steps=3, rate=1e30, **QUICK)
    assert train(store, rate=0.001)["steps"] == 3


def test_status_marks_scores_that_are_old_or_of_other_triplets(train, evaluate, store):
    train(store, steps=1, **QUICK)
    evaluate(store, model=["iterative"], count=1)
    evaluate(store, model=["identity"], count=1)
    train(store, steps=2)
    text = learning_text(learning_status(geomtasks.open(store).version))
    assert "different triplets" in text and "iterative was scored at 1 steps" in text


def test_a_damaged_checkpoint_falls_back_to_the_one_before(train, store):
    train(store, steps=1, **QUICK)
    train(store, steps=2)
    good = weights(store)
    (store / latest(store).segment.path / "weights/c.0").write_bytes(b"")
    assert train(store, verify=True)["computed"]["steps"] == 1 and weights(store) == good


def test_changed_settings_are_refused_unless_recomputed_and_other_runs_stay(train, store):
    train(store, name="other", steps=1, **QUICK)
    train(store, steps=3, **QUICK)
    with pytest.raises(InputError, match="--seed is 1"):
        train(store, seed=1)
    assert train(store, model="iterative", recompute=True)["computed"] == {}
    other = train(store, model="regression", name="iterative", recompute=True, dry_run=True)
    assert other["pending"]["steps"] == 90_000
    assert train(store, seed=1, steps=2, recompute=True)["steps"] == 2 and latest(store, "other").step == 1


@pytest.mark.s3
def test_fine_tuning_in_a_bucket_starts_from_the_shipped_model(train, evaluate, original, s3, cluster):
    for per_image in (1, 2):
        geomtasks.run_triplets(original.parent / "photos", store := f"{s3}/store", per_image=per_image, cluster=cluster)
    assert same(arrays(store), arrays(original))
    assert train(store, name="my camera", steps=1, batch=4)["validation_mace"] < 3
    training = Triplets.open(store).split()[0]
    assert np.array_equal(latest(store, "my camera").state().trained_on, np.union1d(shipped_photos(), training))
    assert evaluate(store, model="my camera")["models"]["my camera"]["mace"] < 0.05
    patches, offsets = Triplets.open(store).read([0])
    assert corner_error(geomtasks.predict_homography(patches, "my camera", store=store), offsets) < 0.05


def test_the_classification_network_trains_and_gives_confidence_maps(train, store):
    assert train(store, model="classification", steps=1, batch=1)["loss"] == pytest.approx(np.log(21), abs=0.05)
    stored = latest(store, "classification").read("confidence_rows", "confidence")
    patches, _ = Triplets.open(store).read(stored["confidence_rows"])
    np.testing.assert_allclose(geomtasks.corner_confidences(patches, store=store), stored["confidence"], rtol=0.05)
    with pytest.raises(InputError, match="not a classification network"):
        geomtasks.corner_confidences(patches, "shipped", store=store)
    shutil.rmtree(store / "models")


def test_evaluation_ranks_the_models_and_stores_each_error(evaluate, store):
    summary, (_, offsets, _) = evaluate(store), arrays(store)
    mace = {name: figures["mace"] for name, figures in summary["models"].items()}
    assert mace["shipped"] < 0.02 < mace["sift"] < mace["identity"] and mace["orb"] < mace["identity"]
    assert mace["identity"] == pytest.approx(np.linalg.norm(offsets, axis=2).mean())
    assert (summary["triplets"], summary["photos"], summary["left_out"]) == (12, 6, 0)
    found = read_scores(geomtasks.open(store).version, "orb")
    assert found["triplet"].tolist() == list(range(12)) and abs(found["predicted"]).max() <= 32
    np.testing.assert_allclose(found["error"], corner_error(found["predicted"], offsets))
    assert evaluate(store, dry_run=True)["pending"]["predictions"] == 0 and evaluate(store)["computed"] == {}
    assert "shipped" in learning_text(learning_status(geomtasks.open(store).version))


def test_a_baseline_that_finds_nothing_scores_as_the_identity_and_is_counted(evaluate, tmp_path, cluster):
    (tmp_path / "blank.pgm").write_bytes(b"P5 2 2 255 " + bytes(4))
    geomtasks.run_triplets(tmp_path, tmp_path / "store", count=3, cluster=cluster)
    models = evaluate(tmp_path / "store", model=["identity", "orb"])["models"]
    assert models["orb"]["failures"] == 3 and models["orb"]["mace"] == models["identity"]["mace"]


def test_no_model_is_scored_on_a_photo_that_it_was_trained_on(train, evaluate, store, tmp_path, cluster):
    train(store, name="mine", steps=1, **QUICK)
    summary, seen = evaluate(store, model=["mine", "identity"]), latest(store, "mine").state().trained_on
    for name in summary["models"]:
        assert not np.isin(arrays(store)[2][read_scores(geomtasks.open(store).version, name)["triplet"]], seen).any()
    assert summary["left_out"] == 2 * len(seen) and summary["triplets"] == 12 - 2 * len(seen) > 0

    trained = Triplets.open(store).photo_names(Triplets.open(store).rows_from(seen[:1]))[0]
    (tmp_path / "renamed").mkdir()
    shutil.copy(write_photos(tmp_path / "again", NAMES) / trained, tmp_path / "renamed" / "new name.png")
    geomtasks.run_triplets(tmp_path / "renamed", tmp_path / "test", count=2, recipe="test", cluster=cluster)
    with pytest.raises(InputError, match="was used to train mine"):
        evaluate(tmp_path / "test", runs_from=store)


def test_the_shipped_model_is_not_scored_on_its_own_training_photos(evaluate, data, tmp_path, cluster):
    geomtasks.run_triplets(data / "photos/train/coco", tmp_path / "store", count=40, cluster=cluster)
    summary = evaluate(tmp_path / "store", model="iterative")
    assert summary["left_out"] == np.isin(arrays(tmp_path / "store")[2], shipped_photos()).sum() > 25


def test_damaged_triplets_and_scores_are_repaired_on_the_way(evaluate, store):
    before = evaluate(store, model="identity")["models"]["identity"]["mace"]
    (store / "triplets/offsets/c.0.0.0").unlink()
    next(store.glob("evaluations/*/error/c.0")).unlink()
    assert evaluate(store, model="identity")["models"]["identity"]["mace"] == before


def test_the_commands_print_json_or_one_line(command, store, cluster):
    result = command("evaluate", store, "--model", "identity", "--count", 5, "--json", "--cluster", cluster)
    assert json.loads(result.stdout)["models"]["identity"]["triplets"] == 5
    result = command("evaluate", store, "--model", "best", "--cluster", cluster)
    assert result.returncode == 1 and result.stderr.startswith("error: there is no model named best; there are shipped")
    assert len(result.stderr.splitlines()) == 1


def test_no_store_no_triplets_and_wrong_names_are_refused(train, evaluate, tmp_path, store):
    with Writer(Location.parse(tmp_path / "empty"), "match") as writer:
        writer.claim()
    for run in (train, evaluate):
        with pytest.raises(InputError, match="there is no store"):
            run(tmp_path / "missing")
        with pytest.raises(InputError, match="has no triplets"):
            run(tmp_path / "empty")
    for settings, cause in (({"model": "resnet"}, "--model"), ({"name": "sift"}, "built-in")):
        with pytest.raises(InputError, match=cause):
            train(store, **settings)


def test_a_lost_worker_and_a_killed_driver_cost_only_the_steps_since_a_checkpoint(train, store, cluster, monkeypatch):
    train(store, steps=2, **QUICK)
    before = latest(store).state().loss
    with Client(cluster, set_as_default=False) as client:

        def busy():
            return [worker for worker, keys in client.processing().items() if any("train" in key for key in keys)]

        words = [servers.BIN / "geomtasks", "train", store, "--steps", "100000", "--cluster", cluster]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as driver:
            servers.wait_until(busy)
            driver.kill()
        servers.wait_until(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))

        monkeypatch.setitem(job.ROUND_SECONDS, "iterative", (0, 0))
        pids = client.run(os.getpid)
        with ThreadPoolExecutor(1) as pool:
            finishing = pool.submit(train, store, steps=6)
            servers.wait_until(lambda: latest(store).step > 2 and busy())
            os.kill(pids[max(pids)], signal.SIGKILL)
            assert finishing.result()["steps"] == 6
        servers.wait_until(lambda: len(set(client.nthreads()) - {max(pids)}) == 2)
    losses = latest(store).state().loss
    assert len(losses) == 6 and np.array_equal(losses[:2], before)


def test_a_worker_that_dies_while_the_team_forms_holds_up_no_other(train, store, cluster):
    def die_once_instead_of_joining():
        def join(*arguments, real=team.join_group):
            team.join_group = real
            if arguments[2] == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments)

        team.join_group = join

    with Client(cluster, set_as_default=False) as client:
        before = set(client.nthreads())
        client.run(die_once_instead_of_joining)
        started = time.monotonic()
        assert train(store, steps=2, **QUICK)["steps"] == 2
        assert time.monotonic() - started < team.PATIENCE.total_seconds()
        servers.wait_until(lambda: len(client.nthreads()) == 2 and set(client.nthreads()) != before)

import json
import os
import subprocess
import sys

import pytest

from geomtasks import InputError
from geomtasks.settings.learning import LearnSettings
from tests.photos import write_photos

CALL = """
import json, sys
from geomtasks.flows import learn_flow
own = {"triplets": {"per_image": 1}, "train": {"steps": 1, "batch": 2}, "evaluate": {"model": ["iterative"]}}
print(json.dumps(learn_flow(sys.argv[1], sys.argv[2], cluster=sys.argv[3], **own)))
"""


def test_one_flow_makes_triplets_trains_and_evaluates(prefect_server, cluster, tmp_path):
    words = [sys.executable, "-c", CALL, write_photos(tmp_path / "photos"), tmp_path / "store", cluster]
    run = subprocess.run(words, capture_output=True, text=True, env={**os.environ, "PREFECT_API_URL": prefect_server})
    assert run.returncode == 0, run.stderr
    summary = json.loads(run.stdout)
    assert summary["triplets"]["triplets"] == 6 and summary["train"]["steps"] == 1
    assert summary["evaluate"]["left_out"] and summary["evaluate"]["models"]["iterative"]["mace"] < 0.05


def test_a_mistake_in_a_later_job_is_refused_at_the_start():
    with pytest.raises(InputError, match="--modle: there is no such setting"):
        LearnSettings.parse("photos", "store", triplets={"count": 5}, evaluate={"modle": "sift"})

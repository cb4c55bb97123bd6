from functools import partial

import pytest

import geomtasks
from tests.scenes import contents, write_views


@pytest.fixture
def match(cluster):
    return partial(geomtasks.run_match, cluster=cluster)


@pytest.fixture
def images(tmp_path):
    """Four overlapping views of one photo, and two of another."""
    return _write_images(tmp_path / "images")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, cluster):
    """The contents of a store made from `images` in one run."""
    folder = tmp_path_factory.mktemp("unbroken")
    geomtasks.run_match(_write_images(folder / "images"), folder / "store", cluster=cluster)
    return contents(folder / "store")


def _write_images(folder):
    return write_views(write_views(folder, "astronaut", range(4)), "coffee", range(2))

import pytest
from hypothesis import settings

from benchmarks.data import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real images with ground truth."""
    if not DATA.is_dir():
        pytest.skip("no evaluation data: set GEOMTASKS_DATA")
    return DATA

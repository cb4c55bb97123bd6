import pytest

from tests.rooms import matched_room


@pytest.fixture
def room(tmp_path_factory, cluster):
    return matched_room(tmp_path_factory.getbasetemp(), cluster)

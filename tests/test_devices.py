import pytest
import torch

from geomtasks import GeomtasksError
from geomtasks.devices import CPU_BATCH_BYTES, batch_size, in_batches


def fitting(limit):
    def work(batch):
        items = list(range(100))[batch]
        if len(items) > limit:
            raise torch.OutOfMemoryError
        return items

    return work


def test_batches_shrink_until_they_fit_and_lose_nothing():
    batches = list(in_batches(fitting(7), 23, 1000))
    assert [len(batch) for batch in batches] == [5, 5, 5, 5, 3]
    assert [item for batch in batches for item in batch] == list(range(23))


def test_one_item_that_does_not_fit_is_an_error():
    with pytest.raises(GeomtasksError, match="memory"):
        list(in_batches(fitting(0), 5, 4))


def test_a_batch_holds_at_least_one_item():
    assert batch_size("cpu", CPU_BATCH_BYTES // 8) == 8
    assert batch_size("cpu", CPU_BATCH_BYTES * 8) == 1


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_is_given_smaller_batches():
    item = torch.cuda.mem_get_info()[0] // 4

    def work(batch):
        return len(torch.empty((batch.stop - batch.start, item), dtype=torch.uint8, device="cuda"))

    assert 1 <= batch_size("cuda", item) < 4
    assert sum(in_batches(work, 16, 16)) == 16

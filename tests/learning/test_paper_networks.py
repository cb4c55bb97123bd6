import numpy as np
import pytest
import torch
from torch import nn

from geomtasks.learning.networks import new_network
from geomtasks.learning.schedules import PAPER
from tests.photos import triplets


@pytest.fixture(scope="module")
def classifier():
    return new_network("classification", 32).eval()


def test_the_regression_network_is_the_papers():
    with torch.device("meta"):
        network = new_network("regression", 32)
    block, pool = [nn.Conv2d, nn.BatchNorm2d, nn.ReLU] * 2, [nn.MaxPool2d]
    dense = [nn.Flatten, nn.Dropout, nn.Linear, nn.ReLU, nn.Dropout]
    assert [type(layer) for layer in network.body] == (block + pool) * 3 + block + dense
    assert [layer.out_channels for layer in network.body if isinstance(layer, nn.Conv2d)] == [64] * 4 + [128] * 4
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 1) == 34.2


def test_the_schedule_is_the_papers():
    rates = [PAPER.rate_at(step) for step in (0, 29_999, 30_000, 60_000, 89_999)]
    assert (PAPER.steps, PAPER.batch) == (90_000, 64) and rates == pytest.approx([5e-3, 5e-3, 5e-4, 5e-5, 5e-5])


def test_the_classifier_learns_the_bin_that_holds_each_offset(classifier):
    patches, truth = torch.from_numpy(triplets(1)[0]), torch.tensor([[[-32, 32], [0, 10], [-10, 1], [20, -30.0]]])
    classifier.loss(patches, truth).backward(inputs=[classifier.head.bias])
    with torch.no_grad():
        classifier.head.bias -= 200 * classifier.head.bias.grad
        predicted, maps = classifier(patches), classifier.confidences(patches)
    assert abs(predicted - truth).max() <= 32 / 21 + 1e-4
    assert maps.shape == (1, 4, 21, 21) and np.allclose(maps.sum((2, 3)), 1)
    assert [divmod(int(corner.argmax()), 21) for corner in maps[0]] == [(20, 0), (13, 10), (10, 7), (0, 17)]

"""The batched torch paths give exactly the CPU kernels' results."""

import itertools

import numpy as np
import pytest
import torch

import geomtasks
from geomtasks.features import matching_torch, nearest_torch, ranking_torch
from geomtasks.features.matching_torch import match_pairs
from geomtasks.features.retrieval import indices_of, shortlist


def assert_as_on_the_cpu(features, pairs, device):
    found = match_pairs(features, pairs, ratio=0.9, device=device)
    for (i, j), matches in zip(pairs, found, strict=True):
        expected = geomtasks.match(features[i], features[j], ratio=0.9)
        assert np.array_equal(matches.indices, expected.indices)
        assert np.array_equal(matches.ratios, expected.ratios)
    assert sum(map(len, found)) > 0


@pytest.mark.parametrize("width", [128, 32])
def test_ragged_batches_match_as_on_the_cpu(related, with_descriptors, device, width):
    features = [with_descriptors(d) for d in related(0, (300, 0, 1, 2, 64, 65, 257), width)]
    assert_as_on_the_cpu(features, list(itertools.product(range(len(features)), repeat=2)), device)


def test_the_largest_values_stay_exact(related, with_descriptors, device):
    features = [with_descriptors((d >> 7) * np.uint8(255) ^ d & 1) for d in related(1, (200, 200))]
    assert_as_on_the_cpu(features, [(0, 1)], device)


def test_a_pair_too_large_for_one_block_is_matched_in_several(related, with_descriptors, device, monkeypatch):
    monkeypatch.setattr(nearest_torch, "BLOCK", 1 << 16)
    assert_as_on_the_cpu([with_descriptors(d) for d in related(2, (700, 450))], [(0, 1), (1, 0)], device)


def test_a_batch_that_runs_out_of_memory_is_split(related, with_descriptors, monkeypatch):
    def at_most_two(vectors, norms, pairs):
        if len(pairs) > 2:
            raise torch.OutOfMemoryError
        return nearest_torch.nearest(vectors, norms, pairs)

    monkeypatch.setattr(matching_torch, "nearest", at_most_two)
    features = [with_descriptors(d) for d in related(3, [50] * 5)]
    assert_as_on_the_cpu(features, list(itertools.combinations(range(5), 2)), "cpu")


def test_no_pairs_give_no_matches():
    assert match_pairs([], [], device="cpu") == []


@pytest.mark.parametrize("spread", [2, 128])
def test_shortlists_are_the_cpu_kernels(device, spread, monkeypatch):
    monkeypatch.setattr(ranking_torch, "BLOCK", 16)
    signatures = np.random.default_rng(0).integers(-spread, spread, (300, 512), np.int8)
    found = indices_of(ranking_torch.best_ranks(signatures[:70], signatures, 20, device))
    assert np.array_equal(found, shortlist(signatures[:70], signatures, 20))

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from skimage import data as photos

import geomtasks
from geomtasks.features.products import PORTABLE
from geomtasks.features.ranking import best_ranks
from geomtasks.features.retrieval import indices_of, overlaps, shortlist, signature


@given(st.integers(0, 99), st.integers(1, 150), st.integers(1, 1200), st.integers(1, 60), st.sampled_from([1, 128]))
@example(0, 3, 2, 50, 128)
def test_a_shortlist_is_a_stable_sort_by_dot_product(seed, queries, count, k, spread):
    random = np.random.default_rng(seed)
    a, b = (random.integers(-spread, spread, (rows, 512), np.int8) for rows in (queries, count))
    expected = np.argsort(-(a.astype(float) @ b.astype(float).T), axis=1, kind="stable")[:, :k]
    assert np.array_equal(shortlist(a, b, k), expected)
    assert np.array_equal(indices_of(best_ranks(a, b, min(k, count), PORTABLE)), expected)


def test_nothing_to_search_gives_an_empty_shortlist():
    some, none = np.ones((3, 512), np.int8), np.ones((0, 512), np.int8)
    assert shortlist(some, none, 5).shape == (3, 0)
    assert shortlist(none, some, 5).shape == (0, 3)


@pytest.mark.parametrize("kind", ["sift", "orb"])
def test_two_views_of_a_photo_find_each_other(kind):
    scenes = [photos.camera(), photos.astronaut(), photos.coffee(), photos.chelsea(), photos.coins()]
    left = [geomtasks.extract(scene[:, :-70], features=kind) for scene in scenes]
    right = [geomtasks.extract(np.rot90(scene[:, 71:]), features=kind) for scene in scenes]
    best = shortlist(*(np.array([signature(f) for f in side]) for side in (left, right)), 1)
    assert best.ravel().tolist() == [0, 1, 2, 3, 4]
    for i, features in enumerate(left):
        assert overlaps(features.descriptors[:256], [f.descriptors[:256] for f in right]).argmax() == i


def test_a_blank_image_resembles_nothing(photo):
    blank, real = geomtasks.extract(np.zeros((50, 50), np.uint8)), geomtasks.extract(photo)
    assert not signature(blank).any()
    assert overlaps(blank.descriptors, [real.descriptors]).tolist() == [0]
    assert overlaps(real.descriptors, [blank.descriptors]).tolist() == [0]


def test_arrays_of_the_wrong_kind_are_refused():
    with pytest.raises(geomtasks.InputError, match="512"):
        shortlist(np.ones((2, 256), np.int8), np.ones((2, 256), np.int8), 1)
    with pytest.raises(geomtasks.InputError, match="ORB"):
        overlaps(np.ones((9, 128), np.uint8), [np.ones((9, 32), np.uint8)])

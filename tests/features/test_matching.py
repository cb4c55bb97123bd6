import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomtasks


def opencv_matches(a, b, ratio):
    """{(i, j): ratio} by OpenCV's brute force, in both directions."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING if a.shape[1] == 32 else cv2.NORM_L2)

    def one_way(queries, others):
        two = matcher.knnMatch(queries, others, k=2)
        return {(m.queryIdx, m.trainIdx): m.distance / n.distance for m, n in two if m.distance < ratio * n.distance}

    forth, back = one_way(a, b), one_way(b, a)
    return {(i, j): max(forth[i, j], back[j, i]) for i, j in forth if (j, i) in back}


@given(
    st.integers(0, 99),
    st.integers(2, 200),
    st.integers(2, 200),
    st.sampled_from([128, 32]),
    st.sampled_from([0.5, 0.75, 1]),
)
def test_matches_are_those_of_brute_force_best_first(related, with_descriptors, seed, rows, columns, width, ratio):
    a, b = related(seed, (rows, columns), width)
    matches = geomtasks.match(with_descriptors(a), with_descriptors(b), ratio=ratio)
    found = dict(zip(map(tuple, matches.indices.tolist()), matches.ratios, strict=True))
    assert found == pytest.approx(opencv_matches(a, b, ratio), abs=1e-5)
    assert np.all(np.diff(matches.ratios) >= 0)


def test_swapping_the_images_swaps_the_columns(related, with_descriptors):
    f0, f1 = map(with_descriptors, related(1, (500, 300)))
    forth, back = geomtasks.match(f0, f1).indices, geomtasks.match(f1, f0).indices
    assert len(forth) > 50
    assert sorted(forth.tolist()) == sorted(back[:, ::-1].tolist())


def test_read_only_and_strided_descriptors_match_alike(related, with_descriptors):
    a, b = related(2, (100, 100))
    expected = geomtasks.match(with_descriptors(a), with_descriptors(b)).indices
    b.flags.writeable = False
    assert np.array_equal(
        geomtasks.match(with_descriptors(np.asfortranarray(a)), with_descriptors(b)).indices, expected
    )


@pytest.mark.parametrize("counts", [(0, 0), (0, 9), (9, 0), (1, 9), (9, 1)])
def test_fewer_than_two_keypoints_give_no_matches(related, with_descriptors, counts):
    assert geomtasks.match(*map(with_descriptors, related(0, counts))).indices.shape == (0, 2)


@pytest.mark.parametrize(
    ("other", "ratio", "message"),
    [
        (np.zeros((5, 32), np.uint8), 0.8, "ORB"),
        (np.zeros((5, 128), np.float32), 0.8, "uint8"),
        (np.zeros((5, 64), np.uint8), 0.8, "128"),
        (np.zeros((5, 128), np.uint8), 80, "ratio"),
        (np.zeros((5, 128), np.uint8), float("nan"), "ratio"),
    ],
)
def test_bad_input_is_named(with_descriptors, other, ratio, message):
    with pytest.raises(geomtasks.InputError, match=message):
        geomtasks.match(with_descriptors(np.zeros((5, 128), np.uint8)), with_descriptors(other), ratio=ratio)

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from geomtasks import homography_to_offsets, offsets_to_homography
from geomtasks.learning.corners import corner_error, corners, is_convex

OFFSETS = arrays(np.float64, (4, 2), elements=st.integers(-120, 120).map(lambda n: n / 4))


@given(OFFSETS)
def test_the_homography_is_opencvs_and_gives_the_offsets_back(offsets):
    square = np.float32([[0, 0], [127, 0], [127, 127], [0, 127]])
    H = offsets_to_homography(offsets)
    np.testing.assert_allclose(H, cv2.getPerspectiveTransform(square, np.float32(square + offsets)), atol=1e-6)
    np.testing.assert_allclose(homography_to_offsets(-3 * H), offsets, atol=1e-9)


def test_tensors_stay_tensors_and_carry_gradients():
    offsets = (torch.rand(5, 3, 4, 2, generator=torch.manual_seed(0)) * 20).requires_grad_()
    H = offsets_to_homography(offsets, 256)
    np.testing.assert_allclose(H.detach(), offsets_to_homography(offsets.detach().numpy(), 256), atol=1e-4)
    homography_to_offsets(H, 256).sum().backward()
    np.testing.assert_allclose(offsets.grad, 1, atol=1e-3)


def test_a_list_of_whole_numbers_is_accepted_and_a_wrong_shape_is_named():
    np.testing.assert_allclose(offsets_to_homography([[8, 0]] * 4), [[1, 0, 8], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(ValueError, match="offsets must have shape"):
        offsets_to_homography(np.zeros((3, 8)))


def test_an_error_of_three_by_four_at_every_corner_is_five():
    assert corner_error(np.tile([3.0, 4.0], (2, 4, 1)), np.zeros((2, 4, 2))).tolist() == [5, 5]


def test_folded_and_mirrored_shapes_are_not_convex():
    folded, mirrored = np.array([[100.0, 100], [0, 0], [0, 0], [0, 0]]), corners()[[1, 0, 3, 2]] - corners()
    assert is_convex(np.stack([np.zeros((4, 2)), folded, mirrored])).tolist() == [True, False, False]

import numpy as np
import pytest

from benchmarks.warps import plain_sources
from geomtasks import LineWeights, morph, warp_by_lines

RAMP = np.stack(np.meshgrid(np.arange(600), np.arange(90)), axis=-1).astype(np.float32)


@pytest.mark.parametrize("weights", [LineWeights(), LineWeights(0.1, 1, 0), LineWeights(5, 1.5, 1)])
def test_warp_follows_the_papers_formulas(weights):
    random = np.random.default_rng(0)
    lines0 = random.random((7, 4)) * (600, 90, 600, 90)
    lines1 = random.normal(lines0, 4)
    expected = plain_sources(lines0, lines1, (600, 90), weights).clip(0, (599, 89))
    np.testing.assert_allclose(warp_by_lines(RAMP, lines0, lines1, weights=weights), expected, atol=0.04)


def test_one_line_stretches_along_itself_and_not_across():
    warped = warp_by_lines(RAMP, [[100, 40, 200, 40]], [[[100, 50], [300, 50]]])
    np.testing.assert_allclose(warped[70, 400], (250, 60), atol=0.02)


def test_a_morph_moves_a_feature_from_one_image_to_the_other():
    image0, image1 = np.zeros((2, 60, 100), np.uint8)
    image0[30, 20], image1[30, 60] = 200, 100
    frames = [morph(image0, image1, [[20, 10, 20, 50]], [[60, 10, 60, 50]], t) for t in (0, 0.25, 1)]
    assert [(frame[30].argmax(), frame.sum()) for frame in frames] == [(20, 200), (30, 175), (60, 100)]


def test_a_line_that_turns_right_round_gives_a_finite_frame():
    frame = morph(RAMP, RAMP, [[10, 10, 50, 10]], [[50, 10, 10, 10]], 0.5)
    np.testing.assert_allclose(frame, RAMP)


def test_a_line_without_length_is_named():
    with pytest.raises(ValueError, match="line 2 of lines1"):
        morph(RAMP, RAMP, [[0, 0, 9, 9]] * 2, [[0, 0, 9, 9], [5, 5, 5, 5]], 0.5)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import warp

from geomtasks import InputError, offsets_to_homography
from geomtasks.learning.corners import corner_error, is_convex
from geomtasks.learning.pixels_torch import TorchPixels
from geomtasks.learning.recipe import Recipe, training_photos
from geomtasks.learning.streams import triplet_streams, uniform
from geomtasks.learning.triplets import make_in_batches, make_triplets, resize
from tests.photos import FAULTS, photo, triplets

TEST_RECIPE = Recipe(640, 480, 256, 64)


def residuals(patches, offsets):
    """B(p) − A(H p), where H p lies in A."""
    warped = [
        warp(a * 1.0, offsets_to_homography(o), order=1, cval=np.nan)
        for a, o in zip(patches[:, 0], offsets, strict=True)
    ]
    difference = patches[:, 1] - np.array(warped)
    return difference[np.isfinite(difference)]


def test_b_is_a_sampled_bilinearly_under_the_offsets():
    assert abs(residuals(*triplets(12))).max() < 1


@pytest.mark.parametrize("recipe", [TEST_RECIPE, Recipe(patch=64, rho=10.5), Recipe(patch=150, rho=40)])
def test_other_sizes_are_stored_at_128_with_offsets_in_those_pixels(recipe):
    patches, offsets = triplets(12, recipe)
    assert patches.shape == (12, 2, 128, 128) and 0.9 * recipe.reach < abs(offsets).max() <= recipe.reach
    shifted = [
        np.mean(residuals(patches, offsets + d) ** 2) for d in ([0, 0], [0.2, 0], [-0.2, 0], [0, 0.2], [0, -0.2])
    ]
    assert np.argmin(shifted) == 0


def test_offsets_are_uniform_so_the_identity_scores_0_7652_rho():
    _, offsets = triplets(2000)
    assert corner_error(0 * offsets, offsets).mean() == pytest.approx(0.7652 * 32, abs=0.3)
    assert abs(np.corrcoef(offsets.reshape(-1, 8).T) - np.eye(8)).max() < 0.08


def test_patch_a_reaches_every_place_that_is_rho_from_the_edges():
    x, y = np.meshgrid(np.arange(320), np.arange(240))
    photos, streams = np.uint8([x.clip(max=255), y]), triplet_streams(0, np.zeros(2000), np.arange(2000))
    starts = make_triplets(photos, np.arange(2000) % 2, streams, Recipe())[0][:, 0, 0, 0]
    assert (starts[::2].min(), starts[::2].max(), starts[1::2].min(), starts[1::2].max()) == (32, 160, 32, 80)


def test_a_large_rho_never_folds_the_patch():
    assert is_convex(triplets(400, Recipe(rho=56))[1]).all()


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4))
def test_a_triplet_does_not_depend_on_its_batch(chosen):
    recipe, photos = Recipe(**FAULTS, clean_share=0.3), photo("camera")[None]
    which, streams = np.zeros(10, int), triplet_streams(3, np.zeros(10), np.arange(10))
    whole, part = (make_triplets(photos, which[k], streams[k], recipe) for k in (slice(None), chosen))
    assert np.array_equal(whole[0][chosen], part[0]) and np.array_equal(whole[1][chosen], part[1])


def test_streams_differ_by_seed_photo_ordinal_and_purpose():
    streams = np.concatenate([triplet_streams(seed, *np.indices((30, 30)).reshape(2, -1)) for seed in (0, 1)])
    assert len(np.unique([uniform(streams, purpose, 3) for purpose in "ab"])) == 2 * 3 * 1800


def degraded_grey(**faults):
    streams = triplet_streams(0, np.zeros(100), np.arange(100))
    return make_triplets(np.full((1, 240, 320), 100, np.uint8), np.zeros(100, int), streams, Recipe(**faults))[0] * 1.0


def test_noise_has_its_deviation_and_differs_between_the_patches():
    noise = degraded_grey(noise=8) - 100
    assert noise.std() == pytest.approx(8, rel=0.01) and abs(np.mean(noise[:, 0] * noise[:, 1])) < 0.5


def test_gain_and_bias_fill_their_ranges():
    for levels, spread in ((degraded_grey(gain=0.3), 30), (degraded_grey(bias=20), 20)):
        assert 100 - spread <= levels.min() < 103 - spread and 97 + spread < levels.max() <= 100 + spread


def test_an_occluder_covers_its_square_and_a_share_stays_clean():
    changed = (degraded_grey(occlusion=32) != 100).sum((2, 3))
    assert set(changed.flat) == {0, 32 * 32}  # Half are textured, and a grey photo's texture is grey.
    assert 15 < np.sum(degraded_grey(noise=8, clean_share=0.25).std((1, 2, 3)) == 0) < 35


def test_blur_smooths_and_leaves_the_offsets_alone():
    (sharp, offsets), (blurred, same_offsets) = triplets(12), triplets(12, Recipe(blur=9))
    assert np.array_equal(offsets, same_offsets)
    assert np.diff(blurred * 1.0).var() < 0.7 * np.diff(sharp * 1.0).var()
    assert abs(np.mean((blurred - 1.0 * sharp) * np.gradient(sharp * 1.0, axis=3))) < 1  # No shift.


@pytest.mark.parametrize("recipe", [Recipe(), TEST_RECIPE, Recipe(rho=56), Recipe(**FAULTS, clean_share=0.3)])
def test_torch_makes_opencvs_triplets_to_within_rounding(recipe, device):
    (expected, offsets), (patches, same_offsets) = triplets(12, recipe), triplets(12, recipe, TorchPixels(device))
    difference = abs(patches.cpu().numpy() - 1.0 * expected)
    assert np.array_equal(offsets, same_offsets) and difference.max() <= 2 and difference.mean() < 0.05


def test_a_batch_that_runs_out_of_memory_is_split(monkeypatch):
    cut, inputs = TorchPixels.cut, (photo("camera")[None], np.zeros(9, int), np.arange(9), Recipe(), "cpu")
    (whole, _), *_ = make_in_batches(*inputs)

    def small(self, photos, which, *rest):
        if len(which) > 4:
            raise torch.OutOfMemoryError
        return cut(self, photos, which, *rest)

    monkeypatch.setattr(TorchPixels, "cut", small)
    assert abs(np.concatenate([patches for patches, _ in make_in_batches(*inputs)]) - 1.0 * whole).max() <= 1


@pytest.mark.parametrize("shape", [(1, 1), (100, 2000), (3000, 200), (1001, 1001)])
def test_any_shape_is_resized_without_aliasing(shape):
    stripes = (np.indices(shape)[np.argmax(shape)] % 2 * 200).astype(np.uint8)
    resized = resize(stripes, 320, 240)
    assert resized.shape == (240, 320) and resized.std() < 25


@pytest.mark.parametrize(("settings", "cause"), [({"rho": 57}, "does not fit"), ({"patch": 64, "rho": 32}, "cross")])
def test_an_impossible_rho_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Recipe(**settings)


def test_a_tenth_is_held_out_whatever_else_the_collection_holds():
    keys = np.random.default_rng(0).integers(0, 2**63, 5000)
    assert len(training_photos(keys)) == pytest.approx(4500, abs=60)
    assert np.array_equal(training_photos(keys[:200]), np.intersect1d(training_photos(keys), keys[:200]))


@given(st.sets(st.integers(0, 2**63 - 1), min_size=1, max_size=5))
def test_a_few_photos_still_have_both_sides(keys):
    assert 1 <= len(training_photos(np.array(list(keys)))) <= max(1, len(keys) - 1)

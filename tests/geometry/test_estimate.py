import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.scores import project, sampson
from geomtasks import estimate, estimate_textbook, ransac_iterations
from tests.geometry.synthetic import MODELS, exact, noisy, points, seen_by_both

SAMPLE_SIZES = dict(zip(MODELS, (1, 2, 2, 3, 4, 7), strict=True))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def distances(model, matrix, xy0, xy1):
    if model == "fundamental":
        return sampson(matrix, xy0, xy1)
    return np.linalg.norm(project(matrix, xy0) - xy1, axis=1)


def error(fit, offset=0):
    """On fresh, exact matches."""
    xy0, xy1 = exact(fit.model, np.random.default_rng(99), 200)
    return distances(fit.model, fit.matrix, xy0 + offset, xy1 + offset).mean()


@pytest.mark.parametrize(
    ("share", "size", "count"), [(0.1, 1, 44), (0.1, 3, 4603), (0.1, 5, 460_515), (0.5, 8, 1177), (1, 4, 1)]
)
def test_iteration_formula(share, size, count):
    assert ransac_iterations(share, size, 0.99) == count


@pytest.mark.parametrize("model", MODELS)
@given(seed=st.integers(0, 2**32))
def test_finds_the_model_among_unsorted_outliers(model, seed):
    xy0, xy1, true = noisy(model, np.random.default_rng(seed), 150, 350)
    fit = estimate(model, xy0, xy1, seed=seed)
    assert error(fit) < 0.3
    assert fit.inliers[true].mean() > 0.97
    assert fit.inliers[~true].mean() < 0.03
    np.testing.assert_allclose(fit.residuals, distances(model, fit.matrix, xy0, xy1), rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(fit.inliers, fit.residuals < fit.threshold)


@pytest.mark.parametrize("model", MODELS)
def test_exact_matches_give_the_exact_model(model, random):
    assert error(estimate(model, *exact(model, random, 12))) < 1e-6


@pytest.mark.parametrize("model", MODELS[:-1])
def test_a_minimal_sample_gives_its_transform(model, random):
    assert error(estimate(model, *exact(model, random, SAMPLE_SIZES[model]))) < 1e-6


def test_fundamental_has_rank_two_and_unit_norm(random):
    values = np.linalg.svd(estimate("fundamental", *noisy("fundamental", random, 100, 50)[:2]).matrix)[1]
    assert np.hypot(*values[:2]) == pytest.approx(1)
    assert values[2] < 1e-12 * values[1]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_rectified_pair(axis, random):
    xy0 = points(random, 60)
    xy1 = xy0 + random.uniform(5, 60, (60, 1)) * np.eye(2)[axis]
    F = estimate("fundamental", xy0, xy1).matrix
    assert sampson(F, xy0, xy0 + 200 * np.eye(2)[axis]).max() < 1e-6


def test_best_first_finds_what_is_too_rare_for_uniform_samples(random):
    xy0, xy1, true = noisy("fundamental", random, 60, 1940)
    order = np.argsort(random.random(2000) * np.where(true, 0.03, 1))
    assert error(estimate("fundamental", xy0[order], xy1[order])) < 0.5


def test_iterations_follow_the_share_of_inliers(random):
    easy, hard = (estimate("homography", *noisy("homography", random, 100, n)[:2]).iterations for n in (10, 400))
    assert easy < 100 < hard < 10_000


@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_default_threshold_follows_the_noise_and_a_given_one_holds(model, random):
    xy0, xy1, true = noisy(model, random, 300, 200, noise=2)
    assert estimate(model, xy0, xy1).inliers[true].mean() > 0.95
    fit = estimate(model, xy0, xy1, threshold=2)
    assert fit.threshold == pytest.approx(2)
    assert fit.residuals[fit.inliers].max() < 2


@pytest.mark.parametrize("model", MODELS)
def test_too_few_or_coincident_points_give_none(model, random):
    for count in range(SAMPLE_SIZES[model]):
        assert estimate(model, *exact(model, random, count)) is None
    assert estimate(model, [], []) is None
    assert estimate(model, np.full((50, 2), 7), np.full((50, 2), 9)) is None
    assert estimate(model, points(random, 50), np.full((50, 2), 9)) is None


@pytest.mark.parametrize("model", ["affine", "homography", "fundamental"])
@pytest.mark.parametrize(("noise", "outliers"), [(0, 0), (0.2, 0), (0, 10)])
def test_points_on_one_line_give_none(model, noise, outliers, random):
    line = random.uniform(0, 900, (80, 1)) * [1, 0.6]
    xy0, xy1 = (
        np.r_[xy + random.normal(0, noise, xy.shape), points(random, outliers)] for xy in (line, 1.1 * line + 20)
    )
    assert estimate(model, xy0, xy1) is None


@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("model", ["similarity", "homography", "fundamental"])
def test_many_points_matched_to_one_are_not_support(model, jitter, random):
    xy0, xy1, true = noisy(model, random, 50, 450, noise=0.3)
    xy1[~true] = random.normal((400, 300), jitter, (450, 2))
    fit = estimate(model, xy0, xy1)
    assert error(fit) < 0.5
    assert fit.inliers[~true].sum() <= (10 if jitter else 1)


@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_seven_matches_with_three_sharing_a_target_give_none(model, random):
    for xy0, xy1 in (exact(model, random, 7), (points(random, 7), points(random, 7))):
        xy1[1:3] = xy1[0]
        assert estimate(model, xy0, xy1) is None


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("count", [10, 30, 300, 900])
def test_random_matches_give_none(model, count, random):
    for seed in range(4):
        assert estimate(model, points(random, count), points(random, count), seed=seed) is None


@pytest.mark.parametrize(("model", "count"), [("rigid", 5), ("affine", 7), ("homography", 8), ("fundamental", 14)])
def test_a_few_roughly_clicked_points_give_their_model(model, count, random):
    fits = [estimate(model, *noisy(model, random, count, 0, noise=2)[:2]) for _ in range(20)]
    assert sum(fit is not None for fit in fits) >= 18


def test_repeated_matches_are_not_support(random):
    xy0, xy1 = (np.tile(points(random, 30), (5, 1)) for _ in range(2))
    assert estimate("homography", xy0, xy1) is None


def test_homography_whose_last_entry_is_zero(random):
    H = np.array([[1, 0.1, 400], [0.2, 1, 100], [1e-3, 5e-4, 0]])
    xy0 = points(random, 60) + 200
    fit = estimate("homography", xy0, project(H, xy0))
    np.testing.assert_allclose(abs(fit.matrix), H / np.linalg.norm(H), atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_map_coordinates_are_as_accurate(model, random):
    xy0, xy1, _ = noisy(model, random, 150, 100)
    near, far = estimate(model, xy0, xy1), estimate(model, xy0 + 1e6, xy1 + 1e6)
    assert error(far, 1e6) == pytest.approx(error(near), abs=0.01)


@given(seed=st.integers(0, 2**32))
def test_fundamental_fits_the_few_points_off_a_dominant_plane(seed):
    random = np.random.default_rng(seed)
    xy0 = points(random, 400)
    clean = seen_by_both(xy0, np.r_[random.uniform(3, 6, 20), np.full(380, 9)])
    order = random.permutation(600)
    noisy0, noisy1 = np.r_[xy0, points(random, 200)], np.r_[random.normal(clean, 0.4), points(random, 200)]
    fit = estimate("fundamental", noisy0[order], noisy1[order], seed=seed)
    assert np.median(sampson(fit.matrix, xy0[:20], clean[:20])) < 0.5


def test_rigid_and_similarity_never_mirror(random):
    xy = points(random, 50)
    for model in ("rigid", "similarity"):
        fit = estimate(model, xy, xy * (-1, 1))
        assert fit is None or np.linalg.det(fit.matrix) > 0
    assert np.linalg.det(estimate("affine", xy, xy * (-1, 1)).matrix) == pytest.approx(-1)


def test_a_hundred_thousand_matches(random):
    xy0, xy1, true = noisy("homography", random, 30_000, 70_000)
    fit = estimate("homography", xy0, xy1)
    assert error(fit) < 0.03
    assert fit.inliers[true].mean() > 0.99


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"xy0": np.full((9, 2), np.nan)}, "xy0"),
        ({"xy1": np.full((9, 2), np.inf)}, "xy1"),
        ({"xy1": np.ones((8, 2))}, "xy1"),
        ({"xy0": np.ones((9, 3))}, "xy0"),
        ({"xy0": [[1, 2], [3]]}, "xy0"),
        ({"model": "essential"}, "model"),
        ({"threshold": 0}, "threshold"),
        ({"threshold": np.nan}, "threshold"),
        ({"confidence": 1}, "confidence"),
        ({"max_iterations": 0}, "max_iterations"),
    ],
)
def test_a_wrong_argument_is_named(change, named):
    with pytest.raises(ValueError, match=named):
        estimate(**{"model": "affine", "xy0": np.ones((9, 2)), "xy1": np.ones((9, 2)), **change})


@pytest.mark.parametrize(
    "convert",
    [
        np.int32,
        np.float32,
        np.ndarray.tolist,
        np.asfortranarray,
        lambda xy: np.c_[xy, xy][:, :2],
        lambda xy: xy[:, None],
    ],
)
def test_any_kind_of_array_gives_the_same_result(convert, random):
    xy0, xy1 = (xy.round() for xy in noisy("homography", random, 60, 40)[:2])
    expected, found = estimate("homography", xy0, xy1), estimate("homography", convert(xy0), convert(xy1))
    np.testing.assert_array_equal(found.matrix, expected.matrix)


@pytest.mark.parametrize(("model", "limit"), [("fundamental", 0.8), ("homography", 2)])
def test_real_unsorted_matches_fit_their_check_points(data, model, limit):
    errors = []
    for pair in json.loads((data / "tentatives" / f"{model}.json").read_text()).values():
        fit = estimate(model, *np.hsplit(np.array(pair["matches"]), 2))
        errors.append(distances(model, fit.matrix, *np.hsplit(np.array(pair["check"]), 2)).mean())
    assert np.median(errors) < limit


def test_textbook_draws_every_sample_and_is_better_with_normalisation(random):
    xy0, xy1, true = noisy("fundamental", random, 120, 60)
    fits = [estimate_textbook(xy0, xy1, iterations=300, normalisation=distance) for distance in (0, 1, 2**0.5)]
    assert [fit.iterations for fit in fits] == [300] * 3
    assert all(error(fit) < 0.4 and fit.inliers[true].mean() > 0.9 for fit in fits[1:])
    assert fits[0].inliers.sum() < fits[2].inliers.sum()


def test_textbook_needs_a_whole_sample(random):
    assert estimate_textbook(*exact("fundamental", random, 15), sample_size=20) is None
    with pytest.raises(ValueError, match="sample_size"):
        estimate_textbook(*exact("fundamental", random, 15), sample_size=7)


@pytest.mark.parametrize("seed", range(5))
def test_very_noisy_matches_are_not_taken_for_two_planes(seed):
    xy0, xy1, true = noisy("homography", np.random.default_rng(seed), 100, 50, noise=4)
    assert estimate("homography", xy0, xy1).inliers[true].mean() > 0.85


@pytest.mark.parametrize("seed", [0, 3, 4])  # With the others, even a fixed threshold straddles both planes.
def test_the_threshold_does_not_widen_onto_a_second_plane(seed):
    random = np.random.default_rng(seed)
    xy0, clean = exact("homography", random, 220)
    ledge = xy0[:, 1] > np.quantile(xy0[:, 1], 0.7)
    xy1 = random.normal(clean, random.uniform(0.3, 1.2, (220, 1))) + ledge[:, None] * [6, 0]
    fit = estimate("homography", xy0, xy1)
    assert np.linalg.norm(fit.transform(xy0) - clean, axis=1)[~ledge].mean() < 0.6

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from geomtasks.features.nearest import fastest_product, nearest
from geomtasks.features.packing import Descriptors
from geomtasks.features.products import AVX2, HAMMING, PORTABLE, VNNI, available


def runnable(**products):
    return [
        pytest.param(p, id=name, marks=pytest.mark.skipif(not available(p), reason=f"needs {p.needs}"))
        for name, p in products.items()
    ]


def assert_exact(a, b, product):
    found = nearest(Descriptors(a), Descriptors(b), product)
    vectors = [np.unpackbits(d, axis=1) if d.shape[1] == 32 else d for d in (a, b)]
    distances = cdist(*vectors, "sqeuclidean")
    assert np.array_equal([found.best0, found.second0], np.partition(distances, 1, axis=1)[:, :2].T)
    assert np.array_equal([found.best1, found.second1], np.partition(distances, 1, axis=0)[:2])
    assert np.array_equal(distances[np.arange(len(a)), found.index0], found.best0)


@pytest.mark.parametrize("product", runnable(vnni=VNNI, avx2=AVX2, portable=PORTABLE, hamming=HAMMING))
@given(st.integers(0, 99), st.integers(2, 300), st.integers(2, 300))
@example(0, 130, 9000)
@example(0, 5, 65_535)
def test_every_product_gives_the_exact_distances(related, product, seed, rows, columns):
    a, b = related(seed, (rows, columns), 32 if product is HAMMING else 128)
    if product is AVX2:
        a, b = a >> 3 << 1, b >> 3 << 1
    assert_exact(a, b, product)


@pytest.mark.parametrize("product", runnable(vnni=VNNI, portable=PORTABLE))
@pytest.mark.parametrize(("row", "column"), [(0, 255), (255, 0), (255, 255), (0, 0)])
def test_the_largest_distances_do_not_lose_to_padding(product, row, column):
    assert_exact(np.full((3, 128), row, np.uint8), np.full((3, 128), column, np.uint8), product)


@pytest.mark.parametrize("product", runnable(avx2=AVX2))
def test_the_avx2_product_is_exact_up_to_its_limit(product):
    values = np.zeros((3, 128), np.uint8)
    values[:, [0, 1, 4, 5, 2, 3, 6, 7]] = 254
    values[0, 8] = values[1, 10] = 62
    assert Descriptors(values).fits_16_bits
    assert_exact(values, values[::-1], product)


@pytest.mark.parametrize("value", [3, 64])
def test_odd_or_long_descriptors_avoid_the_avx2_product(value):
    values = Descriptors(np.full((2, 128), value, np.uint8))
    assert not values.fits_16_bits
    assert fastest_product(values, values) is not AVX2


def test_opposite_bits_are_all_counted():
    assert_exact(np.zeros((3, 32), np.uint8), np.full((3, 32), 255, np.uint8), HAMMING)

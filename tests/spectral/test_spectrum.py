import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.sparse import block_diag, csr_matrix, diags, random_array
from sklearn.datasets import make_blobs

from entroscale._core.threads import Workers
from entroscale.affinity import Settings, build_graph
from entroscale.spectral._products import multiply
from entroscale.spectral._spectrum import leading_spectra


def leading_eigenvectors(affinity, n_vectors, tol=1e-6, n_jobs=-1):
    """Put the components' spectra together, with the constant vectors first."""
    found = []
    for rows, values, vectors in leading_spectra(affinity, n_vectors, tol, 0, n_jobs):
        whole = np.zeros((len(values), affinity.shape[0]))
        whole[:, rows] = vectors.T
        found += zip(values, range(len(values)), whole, strict=True)
    values, _, vectors = zip(*sorted(found, key=lambda pair: (-pair[0], pair[1])), strict=True)
    return np.array(values), np.array(vectors).T


pytestmark = pytest.mark.filterwarnings("error")


def affinity_of(rows, perplexity=7):
    return build_graph(rows, Settings(perplexity=perplexity)).affinity


def noise(n, d, dtype=np.float64):
    return np.random.default_rng(0).normal(size=(n, d)).astype(dtype)


def assert_leading(affinity, n_vectors):
    weights = affinity.toarray().astype(np.float64)
    degrees = weights.sum(axis=1)
    expected = eigh(weights, np.diag(degrees), eigvals_only=True)[::-1][:n_vectors]
    values, vectors = leading_eigenvectors(affinity, n_vectors)
    np.testing.assert_allclose(values, expected, atol=1e-8)
    np.testing.assert_allclose(weights @ vectors, degrees[:, None] * vectors * values, atol=1e-5)
    products = vectors.T @ (degrees[:, None] * vectors)
    np.testing.assert_allclose(products, np.eye(len(values)), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "n_vectors"), [(30, 2, 40), (200, 3, 4), (700, 2, 20), (700, 40, 2)]
)
def test_matches_a_dense_solver(n, d, n_vectors, dtype):
    assert_leading(affinity_of(noise(n, d, dtype)), n_vectors)


@pytest.mark.parametrize("n_vectors", [1, 2, 3, 9])
def test_finds_every_repeated_eigenvalue_of_a_disconnected_graph(n_vectors):
    part = affinity_of(noise(350, 2))
    assert_leading(block_diag([part, affinity_of(noise(30, 2)), part], format="csr"), n_vectors)


def test_finds_clumps_that_hang_by_a_thread():
    rows, _ = make_blobs(600, 10, centers=40, random_state=0)
    assert_leading(affinity_of(rows), 45)


def test_a_long_path_has_its_known_cosines():
    n = 50_000
    values, vectors = leading_eigenvectors(diags([1.0, 1.0], [-1, 1], (n, n), format="csr"), 3)
    angles = np.pi * np.arange(3) / (n - 1)
    np.testing.assert_allclose(1 - values[1:], 1 - np.cos(angles[1:]), rtol=1e-4)
    assert abs(np.corrcoef(vectors[:, 1], np.cos(angles[1] * np.arange(n)))[0, 1]) > 0.9999


def test_points_with_no_edge_are_components():
    values, vectors = leading_eigenvectors(csr_matrix((3, 3)), 2)
    assert values.tolist() == [1, 1]
    assert np.count_nonzero(vectors, axis=0).tolist() == [1, 1]


def test_same_bits_on_any_threads_and_the_graph_is_unchanged():
    affinity = affinity_of(noise(6000, 3))
    before = affinity.copy()
    one, three = (leading_eigenvectors(affinity, 4, tol=1e-2, n_jobs=n)[1] for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert (affinity != before).nnz == 0


@pytest.mark.parametrize("width", [1, 7, 16, 17, 40])
def test_products_match_scipy(width):
    matrix = random_array((50, 30), density=0.1, format="csr", rng=0)
    columns, plus = noise(30, width), noise(50, width)
    with Workers(2) as workers:
        product = multiply(matrix, columns, workers, -0.5, plus)
    np.testing.assert_allclose(product, plus - 0.5 * matrix @ columns, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_keep_denormals_and_zeros(dtype):
    least = np.finfo(dtype).smallest_subnormal
    matrix, columns = csr_matrix(np.array([[2, 4], [0, 0]], dtype)), np.full((2, 17), least)
    with Workers(1) as workers:
        product = multiply(matrix, columns, workers, 0.5, columns)
    np.testing.assert_array_equal(product, columns * np.array([[4], [1]], dtype))


@pytest.mark.parametrize(("n_rows", "n_added"), [(2, 3), (3, 2)])
def test_products_refuse_arrays_of_another_shape(n_rows, n_added):
    with Workers(1) as workers, pytest.raises(ValueError, match="do not fit"):
        multiply(csr_matrix(np.eye(3)), noise(n_rows, 2), workers, 1.0, noise(n_added, 2))


@pytest.mark.parametrize("n", [50, 700])
def test_a_point_on_a_denormal_edge_changes_no_eigenvalue(n):
    affinity = affinity_of(noise(n, 3))
    wider = block_diag([affinity, [[0]]], format="lil")
    wider[0, n] = wider[n, 0] = 1e-320
    values, vectors = leading_eigenvectors(wider.tocsr(), 3)
    np.testing.assert_allclose(values, leading_eigenvectors(affinity, 3)[0], atol=1e-8)
    assert np.isfinite(vectors).all()


def test_only_a_real_miss_of_the_tolerance_is_reported(monkeypatch):
    affinity = affinity_of(noise(700, 4))
    monkeypatch.setattr("entroscale.spectral._lobpcg._MAX_ITERATIONS", 1)
    with pytest.warns(UserWarning, match="rougher than asked") as caught:
        leading_spectra(affinity, 5, 1e-8, 0, 1)
    assert len(caught) == 1

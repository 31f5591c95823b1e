import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, nnls
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, PCA

from seealike.core.errors import Unsupported
from seealike.methods.concepts import matched_correlation, strongest
from seealike.methods.factorization import Factorization, Reducer
from seealike.methods.highlight import highlight, regions

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def mixture(count, noise=0.0, signed=False, seed=0, alone=False):
    """Rows that are sparse, non-negative sums of planted vectors."""
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(count, 120))
    vectors = vectors if signed else vectors.clip(0) ** 2
    scores = rng.gamma(2, size=(900, count)) * (rng.random((900, count)) < 0.25)
    scores = np.eye(count)[rng.integers(count, size=900)] if alone else scores
    return (scores @ vectors + noise * rng.random((900, 120))).astype("f4"), vectors


def fit(rows, kind, count, device="cpu"):
    return Factorization(torch.tensor(rows, device=device), count, np.random.default_rng(0)).fit(
        kind
    )


def error(rows, reducer):
    rebuilt = reducer.inverse(reducer.scores(torch.tensor(rows).to(reducer.vectors)))
    return np.linalg.norm(rows - rebuilt.cpu().numpy())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
@pytest.mark.parametrize("kind", ["nmf", "kmeans", "semi_nmf"])
def test_three_planted_concepts_are_recovered_in_any_order(kind, device):
    rows, planted = mixture(3, 0.02, signed=kind == "semi_nmf", alone=kind == "kmeans")
    found = fit(rows, kind, 3, device).vectors
    assert found.device.type == device
    a, b = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (planted, found.cpu().numpy()))
    cosines = (a @ b.T)[linear_sum_assignment(a @ b.T, maximize=True)]
    assert cosines.min() > (0.95 if kind == "semi_nmf" else 0.999)


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
@pytest.mark.parametrize("count", [5, 30])
def test_each_reducer_fits_as_well_as_scikit_learn(count):
    rows, _ = mixture(60, 1.0)
    pca = PCA(count, svd_solver="full").fit(rows)
    theirs = {
        "nmf": NMF(count, init="nndsvda", random_state=0).fit(rows).reconstruction_err_,
        "pca": np.linalg.norm(rows - pca.inverse_transform(pca.transform(rows))),
        "kmeans": KMeans(count, random_state=0).fit(rows).inertia_ ** 0.5,
    }
    for kind, expected in theirs.items():
        assert error(rows, fit(rows, kind, count)) < 1.01 * expected, kind
    assert error(rows, fit(rows, "semi_nmf", count)) < 1.01 * theirs["nmf"]


@given(st.integers(1, 8), st.booleans(), st.integers(0, 1000))
def test_scores_of_new_rows_are_non_negative_least_squares(count, signed, seed):
    rows, vectors = mixture(count, 1.0, signed, seed)
    reducer = Reducer(
        "semi_nmf" if signed else "nmf", torch.tensor(vectors).float(), torch.zeros(120)
    )
    expected = [nnls(vectors.T, row)[0] for row in rows[:10]]
    np.testing.assert_allclose(reducer.scores(torch.tensor(rows[:10])), expected, atol=2e-3)


def test_k_means_scores_are_one_hot_not_distances():
    rows, _ = mixture(4)
    scores = fit(rows, "kmeans", 4).scores(torch.tensor(rows).view(9, 10, 10, 120))
    assert scores.shape == (9, 10, 10, 4)
    assert (scores.sort().values == torch.tensor([0.0, 0, 0, 1])).all()


@pytest.mark.parametrize("kind", ["nmf", "semi_nmf", "pca", "kmeans"])
@pytest.mark.parametrize("scale", [0, 1e-6, 1e6])
def test_constant_tiny_and_huge_features_are_fitted(kind, scale):
    rows = mixture(2, alone=True)[0] * np.float32(scale)
    assert error(rows, fit(rows, kind, 4)) <= 0.02 * np.linalg.norm(rows)


def test_negative_features_and_too_many_concepts_are_refused():
    with pytest.raises(Unsupported, match="negative features, and [45]\\d% .* semi_nmf"):
        fit(mixture(3, 0.01, signed=True, alone=True)[0], "nmf", 3)
    with pytest.raises(Unsupported, match="Ask for 6 or fewer"):
        fit(mixture(3)[0][:6], "pca", 7)


def test_stability_ignores_order_and_scale_and_is_near_zero_for_noise():
    a, b = torch.rand(2, 5000, 4, generator=torch.Generator().manual_seed(0))
    assert matched_correlation(a, 3 * a[:, [2, 0, 3, 1]], False) == pytest.approx(1)
    assert matched_correlation(a, -a, True) == pytest.approx(1)
    assert abs(matched_correlation(a, b, False)) < 0.05


def test_prototypes_are_the_strongest_images_and_never_empty_ones():
    maps = np.array([[1, 0], [3, 0], [2, 5]], float)[:, None, None]
    assert strongest(maps, 2).tolist() == [[1, 2], [2, 2]]


def test_a_highlight_is_the_half_peak_of_the_upsampled_map():
    from skimage.transform import resize

    maps = np.random.default_rng(0).normal(size=(2, 7, 7))
    for signed, floor in ((False, 0), (True, maps.min())):
        for found, coarse in zip(regions(maps, signed, 224), (maps - floor).clip(0), strict=True):
            assert (found == (resize(coarse / coarse.max(), (224, 224), 1) > 0.5)).mean() > 0.9999
    region = np.zeros((224, 224), bool)
    region[:100] = True
    shown = highlight(np.full((224, 224, 3), 255, np.uint8), region)
    assert shown[[99, 100, 102], 0].tolist() == [[255] * 3, [255, 0, 0], [150, 144, 134]]

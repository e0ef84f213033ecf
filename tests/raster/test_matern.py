import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.fill import fillnodata
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize

import sparsegmrf as sg
from sparsegmrf.raster import scoring
from sparsegmrf.raster.levels import Levels
from sparsegmrf.raster.smoother import Smoother
from sparsegmrf.solvers.workspace import Workspace

from .scenes import clouds, cloudy, field

THETA = np.log([0.3, 2.0, 0.5, 1.5, 0.8, 1.0, 0.1])


def splines(length):
    """The quadratic B-splines around centres that are 5 apart, and go on for 15 or more beyond both ends alike."""
    centres = np.arange(0, length + 34, 5)
    distance = np.abs(np.subtract.outer(np.arange(length) - (length - 1) / 2, centres - centres.mean())) / 5
    return np.where(distance < 0.5, 0.75 - distance**2, np.maximum(1.5 - distance, 0) ** 2 / 2)


def covariance(mask, spacing, fields):
    """That of the sum of the fields, each given as (range, sigma), from the public models and dense algebra."""
    grid = sg.models.Grid(mask.shape, mask, spacing)
    down, across = map(np.eye, mask.shape)
    A = np.eye(grid.n)
    total = 0
    for level, (length, sigma) in enumerate(fields, start=1):
        total += A @ np.linalg.solve(sg.models.Matern(grid, 3).precision(range=length, sigma=sigma).toarray(), A.T)
        down = down @ splines(down.shape[1])
        across = across @ splines(across.shape[1])
        grid = sg.models.Grid((down.shape[1], across.shape[1]), spacing=5**level * np.array(spacing))
        A = np.kron(down, across)[mask.ravel()]
    return total


def projection(V, X):
    inverse = np.linalg.inv(V)
    return inverse - inverse @ X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)


@pytest.mark.parametrize("columns", [0, 3])
def test_the_likelihood_and_its_derivatives_are_the_dense_ones(columns):
    rng = np.random.default_rng(0)
    mask = rng.random((7, 23)) < 0.9
    seen = rng.random(mask.sum()) < 0.7
    y = rng.standard_normal(seen.sum())
    X = np.column_stack([np.ones(len(y)), np.argwhere(mask)[seen]])[:, :columns]
    spacing = np.array([1.25, 0.8])

    def of_data(theta):
        kappa2, s = np.exp(theta[:-1]).reshape(3, 2).T
        fields = np.column_stack([[1, 5, 25] * np.sqrt(16 / kappa2), np.sqrt(s / (8 * np.pi)) / kappa2])
        return covariance(mask, spacing, fields)[np.ix_(seen, seen)] + np.exp(theta[-1]) * np.eye(len(y))

    V = of_data(THETA)
    P = projection(V, X)
    changes = [(of_data(THETA + step) - of_data(THETA - step)) / 2e-5 for step in 1e-5 * np.eye(len(THETA))]
    working = np.array([change @ P @ y for change in changes])
    found = Smoother(Levels(mask, spacing), THETA, seen, Workspace()).likelihood(y, X)
    twice = np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ np.linalg.solve(V, X))[1] + y @ P @ y
    assert found.value == pytest.approx(-twice / 2, rel=1e-10)
    assert_allclose(found.gradient, (working @ P @ y - [np.sum(P * change) for change in changes]) / 2, atol=1e-5)
    assert_allclose(found.information, working @ P @ working.T / 2, atol=1e-5)


@pytest.mark.parametrize("scale", [(3, 1.0), (12, 1.0, 3)])
def test_the_result_is_universal_kriging_under_the_reported_numbers(scale):
    data = cloudy((14, 25), [scale], 0.01, 6)[1]
    mask = np.ones(data.shape, bool)
    mask[5:8, :9] = False
    filled = sg.raster.fill(data, "matern", mask=mask, spacing=(30, 20))
    values = {name: float(value) for name, value in filled.hyperparameters.items()}
    fields = [[values[f"{field}.{name}"] for name in ("range", "sigma")] for field in ("fine", "middle", "coarse")]
    # The fields go on beneath so small a gap in the mask.
    C = covariance(np.ones_like(mask), (30, 20), fields)[np.ix_(mask.ravel(), mask.ravel())]
    seen = ~np.isnan(data[mask])
    X = np.column_stack([np.ones(len(seen)), np.argwhere(mask)])
    V = C[np.ix_(seen, seen)] + filled.noise**2 * np.eye(seen.sum())
    right = np.vstack([C[seen], X.T])
    weights = np.linalg.solve(np.block([[V, X[seen]], [X[seen].T, np.zeros((3, 3))]]), right)
    assert_allclose(filled.mean[mask], data[mask][seen] @ weights[:-3], atol=1e-6)
    assert_allclose(filled.std[mask] ** 2, C.diagonal() - (weights * right).sum(axis=0), atol=1e-7)


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_the_search_ends_where_a_general_one_does(noise):
    data = cloudy((16, 40), [(5, 1.0), (30, 2.0)], noise, 6)[1]
    seen = ~np.isnan(data.ravel())
    model = Levels(np.ones(data.shape, bool), np.ones(2))
    workspace = Workspace()

    def function(theta):
        return Smoother(model, theta, seen, workspace).likelihood(data.ravel()[seen], np.ones((seen.sum(), 1)))

    def loss(theta):
        found = function(theta)
        return -found.value, -found.gradient

    limits = scoring.Limits(THETA - [3, 3, 3, 3, 3, 3, 10], THETA + 3)
    theta, best = scoring.maximise(function, THETA, limits)
    assert best.value > -minimize(loss, theta, jac=True, bounds=np.transpose(limits), tol=1e-6).fun - 0.1


def test_a_search_that_is_cut_short_warns(monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_FITS", 1)
    with pytest.warns(sg.ConvergenceWarning, match="stopped after 1 fits"):
        sg.raster.fill(cloudy((20, 20), [(5, 1.0)], 0.1, 6)[1], "matern")


def test_units_and_threads_change_nothing():
    data = cloudy((20, 30), [(4, 1.0)], 0.3, 6)[1]
    with sg.threads(1):
        filled = sg.raster.fill(data, "matern")
    with sg.threads(3):
        assert_array_equal(sg.raster.fill(data, "matern").mean, filled.mean)
    other = sg.raster.fill(-1e200 * data, "matern")
    assert_allclose(other.mean / -1e200, filled.mean, rtol=1e-7)
    assert_allclose(other.std / 1e200, filled.std, rtol=1e-6)


def test_a_flipped_raster_gives_the_flipped_result():
    data = cloudy((18, 29), [(9, 1.0, 2)], 0.05, 6)[1]
    filled = sg.raster.fill(data, "matern")
    flipped = sg.raster.fill(data[::-1, ::-1], "matern")
    assert_allclose(flipped.mean[::-1, ::-1], filled.mean, atol=1e-6)
    assert_allclose(flipped.std[::-1, ::-1], filled.std, atol=1e-6)


def test_a_lone_cell_of_a_mask_is_about_as_uncertain_as_it_is_without_the_mask():
    data = cloudy((22, 60), [(12, 1.0, 2)], 0.0, 6)[1]
    data[:, 30:] = np.nan
    mask = np.indices(data.shape)[1] < 30
    mask[11, 50] = mask[0, 59] = True
    masked = sg.raster.fill(data, "matern", mask=mask).std
    assert_array_equal(np.isfinite(masked), mask)
    assert masked[11, 50] == pytest.approx(sg.raster.fill(data, "matern").std[11, 50], rel=0.2)


def check_against_others(truth, data):
    hidden = np.isnan(data)
    filled = sg.raster.fill(data, "matern")
    gdal = fillnodata(np.nan_to_num(data), (~hidden).astype(np.uint8), max_search_distance=300)
    ours, *others = (np.mean((mean - truth)[hidden] ** 2) for mean in (filled.mean, sg.raster.fill(data).mean, gdal))
    assert ours <= min(others)
    assert 0.92 <= np.mean((abs(filled.mean - truth) < 1.96 * np.hypot(filled.std, filled.noise))[hidden]) <= 0.98
    return filled.hyperparameters


@pytest.mark.slow
@pytest.mark.parametrize("scales", [[(5, 1.5), (60, 2.5)], [(50, 3.0, 0.5)]])
def test_clouds_are_filled_better_than_by_the_plate_or_gdal_with_the_scales_apart(scales):
    found = check_against_others(*cloudy((140, 180), scales, 0.1, 40))
    assert found["coarse.range"] > 2 * found["fine.range"]


@pytest.mark.slow
def test_terrain_is_filled_better_than_by_the_plate_or_gdal():
    with get_sample_data("jacksboro_fault_dem.npz") as sample:
        truth = sample["elevation"][100:240, 100:260].astype(float)
    check_against_others(truth, np.where(clouds(truth.shape, 0.3, 12, np.random.default_rng(0)), np.nan, truth))


@pytest.mark.slow
def test_a_blurred_scene_with_every_scale_keeps_a_field_for_the_longest():
    rng = np.random.default_rng(2)
    truth = gaussian_filter(field((110, 130), 100, rng, 0.2), 0.6)
    found = check_against_others(truth, np.where(clouds(truth.shape, 0.3, 25, rng), np.nan, truth))
    assert found["coarse.range"] > 2 * found["middle.range"] > 4 * found["fine.range"]


@pytest.mark.slow
def test_a_smooth_scene_is_filled_better_than_by_the_plate_or_gdal():
    check_against_others(*cloudy((130, 130), [(40, 1.0, 3)], 0.02, 15))

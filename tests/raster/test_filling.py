import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import distance_transform_edt

import sparsegmrf as sg

from ..cli.test_fill import terrain

STACK = np.stack([terrain(), 5 * terrain(seed=1)])
MASK = np.hypot(*np.indices((9, 11))) > 3


def scene():
    coordinates = {
        "time": np.array(["2020-01-01", "2020-02-01"], "datetime64[ns]"),
        "lat": 50 - 0.2 * np.arange(9),
        "lon": 0.1 * np.arange(11),
    }
    array = xr.DataArray(STACK.copy(), coordinates, name="lst", attrs={"units": "K", "valid_min": -20})
    return array.assign_coords(crs=((), 0, {"crs_wkt": "text"}))


def test_bands_are_filled_one_by_one_and_left_whole():
    stack = STACK.copy()
    filled = sg.raster.fill(stack[None], mask=MASK)
    assert_array_equal(stack, STACK)
    for k in range(2):
        alone = sg.raster.fill(stack[k], mask=MASK)
        assert_array_equal(filled.mean[0, k], alone.mean)
        assert_array_equal(filled.std[0, k], alone.std)
        assert filled.noise[0, k] == alone.noise


def test_masked_integers_float32_lists_and_single_rows():
    data = np.round(100 * terrain())
    expected = sg.raster.fill(data).mean
    masked = np.ma.masked_equal(np.nan_to_num(data, nan=-999).astype(np.int16), -999)
    for given in (masked, data.astype(np.float32), data.tolist(), np.asfortranarray(data)):
        assert_array_equal(sg.raster.fill(given).mean, expected)
    for model in ("plate", "matern"):
        assert_array_equal(sg.raster.fill(data[0], model).mean, sg.raster.fill(data[:1], model).mean[0])


def test_cells_outside_the_mask_are_not_used():
    assert_array_equal(
        sg.raster.fill(np.where(MASK, terrain(), np.inf), mask=MASK.astype(int)).mean,
        sg.raster.fill(terrain(), mask=MASK).mean,
    )
    framed = sg.raster.fill(np.pad(terrain(), 3), mask=np.pad(MASK, 3))
    assert_array_equal(framed.std, np.pad(sg.raster.fill(terrain(), mask=MASK).std, 3, constant_values=np.nan))


@pytest.mark.parametrize(("spacing", "distance"), [(1, 0), (1, 2), ((0.3, 0.1), 0.3), (1, 20)])
def test_far_gaps_stay_empty_and_the_near_ones_are_unchanged(spacing, distance):
    data = np.pad(terrain(), ((0, 3), (25, 0)), constant_values=np.nan)
    is_near = distance_transform_edt(np.isnan(data), sampling=spacing) <= distance + 1e-12
    expected = np.where(is_near, sg.raster.fill(data, spacing=spacing).mean, np.nan)
    assert_array_equal(sg.raster.fill(data, max_distance=distance, spacing=spacing).mean, expected)


def test_observed_cells_are_kept_with_the_noise_as_their_std():
    data = terrain()
    smoothed = sg.raster.fill(data)
    kept = sg.raster.fill(data, keep_observed=True)
    assert_array_equal(kept.mean, np.where(np.isnan(data), smoothed.mean, data))
    assert_array_equal(kept.std, np.where(np.isnan(data), smoothed.std, smoothed.noise))


@pytest.mark.parametrize("model", ["plate", "matern"])
@pytest.mark.parametrize("tile", [None, 4])
def test_a_plane_is_continued(model, tile):
    plane = 7.3 + np.add.outer(np.arange(9), 3 * np.arange(11))
    filled = sg.raster.fill(plane + 0 * terrain(), model, tile=tile)
    assert_allclose(filled.mean, plane)
    assert not filled.std.any()


@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat")])
def test_a_data_array_keeps_its_coordinates_and_attributes(order):
    array = scene().transpose(*order)
    mask = xr.DataArray(MASK, {"lat": array.lat, "lon": array.lon}).sortby("lat").T
    filled = sg.raster.fill(array, mask=mask, spacing="auto")
    expected = sg.raster.fill(STACK, mask=MASK, spacing=(0.2, 0.1))
    xr.testing.assert_identical(filled.mean.copy(data=array.values), array)
    xr.testing.assert_identical(array, scene().transpose(*order))
    assert_allclose(filled.mean.transpose(*scene().dims), expected.mean, atol=1e-6)
    assert_allclose(filled.std.transpose(*scene().dims), expected.std, atol=1e-6)
    assert filled.std.attrs == filled.noise.attrs == {"units": "K"}
    assert filled.noise.sel(time="2020-02-01").item() == pytest.approx(expected.noise[1])


def test_the_standard_deviation_is_not_named_as_the_quantity():
    names = {"long_name": "Land surface temperature", "standard_name": "surface_temperature"}
    array = scene().assign_attrs(names)
    filled = sg.raster.fill(array)
    both = xr.merge([filled.mean, filled.std], compat="equals")
    assert names.items() <= both.lst.attrs.items() == array.attrs.items()
    assert both.lst_std.long_name.startswith("standard deviation")
    assert both.lst_std.standard_name == "surface_temperature standard_error"


def test_a_data_array_that_is_still_packed_is_unpacked():
    stored = np.round(100 * terrain())
    attributes = {"_FillValue": -999, "scale_factor": 0.01, "units": "m"}
    filled = sg.raster.fill(xr.DataArray(np.nan_to_num(stored, nan=-999).astype(np.int16), attrs=attributes))
    assert_allclose(filled.mean, sg.raster.fill(stored / 100).mean, atol=1e-6)
    assert filled.mean.attrs == {"units": "m"}


@pytest.mark.parametrize(
    ("raster", "choices", "cause"),
    [
        (STACK, {"mask": MASK.T}, r"\(2, 9, 11\).*\(9, 11\), not \(11, 9\)"),
        (STACK, {"mask": 255 * MASK}, "True or False.*mask > 0"),
        (STACK, {"mask": ~MASK & MASK}, "keeps no cell"),
        (STACK, {"model": "spline"}, "'plate', 'matern'"),
        (STACK, {"tile": 0}, "tile must be"),
        (STACK, {"max_distance": np.nan}, "max_distance must be"),
        (STACK, {"keep_observed": "yes"}, "keep_observed"),
        (STACK, {"spacing": (1, -1)}, "positive"),
        (STACK, {"spacing": (1, 1000)}, "one unit"),
        (STACK, {"spacing": "auto"}, "needs a DataArray"),
        (STACK * np.nan, {}, r"In raster\[0\]: Only 0"),
        (np.where(MASK, terrain(), -np.inf), {}, "row 0, column 0 .* is -inf"),
        (np.zeros((0, 4)), {}, r"shape is \(0, 4\)"),
        (scene().to_dataset(), {}, "take one variable"),
        (scene() * np.nan, {}, "In time 2020-01-01"),
        (scene().drop_vars("lon"), {"spacing": "auto"}, "'lon' has no coordinate"),
        (scene().drop_isel(lon=4), {"spacing": "auto"}, "from 0.3 to 0.5 at position 3"),
        (scene(), {"mask": scene()[0, 1:] > 0}, r"\(9, 11\).*not \(8, 11\)"),
        (scene(), {"mask": scene()[0].assign_coords(lon=np.arange(11)) > 0}, "lies elsewhere"),
    ],
    ids=range(19),
)
def test_bad_input_is_explained(raster, choices, cause):
    with pytest.raises(sg.InvalidInputError, match=cause):
        sg.raster.fill(raster, **choices)

"""Masks across formats, and what a result says of its bands."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_array_equal

from ..raster.test_filling import MASK, STACK
from .test_fill_choices import dataset, write_tiff

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
PLACE = rasterio.Affine(1, 0, 0, 0, -1, 9)


def south_first(cells, shift=0):
    coordinates = {"lat": np.arange(9) + 0.5, "lon": np.arange(11) + 0.5 + shift}
    return xr.DataArray(cells[::-1], coordinates, name="cells")


@pytest.mark.slow
def test_a_mask_is_laid_over_the_raster_by_its_coordinates(run):
    write_tiff("in.tif", STACK[:1], PLACE)
    write_tiff("mask.tif", np.uint8([MASK]), PLACE)
    south_first(STACK[0]).to_netcdf("in.nc")
    south_first(np.uint8(MASK)).T.to_netcdf("mask.nc")
    south_first(np.uint8(MASK), 100).to_netcdf("far.nc")
    assert run("fill in.tif --mask mask.nc --output out.npy").status == 0
    assert_array_equal(np.isfinite(np.load("out.npy")[0]), MASK)
    assert run("fill in.nc --mask mask.tif --output out.npy").status == 0
    assert_array_equal(np.isfinite(np.load("out.npy")[0]), MASK[::-1])
    assert "lies elsewhere" in run("fill in.tif --mask far.nc --output out.npy").err


def test_a_mask_of_several_bands_must_lie_in_place_too(run):
    write_tiff("in.tif", STACK, PLACE)
    write_tiff("mask.tif", np.uint8([MASK, MASK]))
    assert "lies elsewhere" in run("fill in.tif --band all --mask mask.tif --output out.npy").err


def test_results_keep_units_and_names_and_mark_an_empty_band(run):
    write_tiff("in.tif", STACK * [[[1]], [[np.nan]]])
    with rasterio.open("in.tif", "r+") as file:
        file.descriptions = ["day", "night"]
        file.units = ["K", "K"]
    assert "No gap is filled in 1 of the 2 bands" in run("fill in.tif --band all --output out.tif").err
    with rasterio.open("out.tif") as file:
        assert file.descriptions == ("mean day", "mean night", "std day", "std night")
        assert file.units == ("K",) * 4
        assert file.read_masks().any(axis=(1, 2)).tolist() == [True, False, True, False]
    run("fill in.tif --band all --output out.nc")
    result = xr.load_dataset("out.nc")
    assert (result["std"].units, result.band_long_name.values.tolist()) == ("K", ["day", "night"])


def test_long_cells_and_images_draw_a_remark(run):
    dataset().to_netcdf("in.nc")
    assert "20 by 10, but count as square. --spacing auto" in run("fill in.nc --band 1 --output out.npy").err
    assert not run("fill in.nc --band 1 --spacing 1 --output out.npy").err
    np.save("image.npy", np.zeros((8, 8, 3)))
    assert "moveaxis" in run("fill image.npy --output out.npy").err


def test_curved_coordinates_are_not_dropped_from_a_geotiff(run):
    xr.DataArray(STACK[0], {"lat": (("j", "i"), np.ones((9, 11)))}, ["j", "i"], "cells").to_netcdf("in.nc")
    assert "'lat' varies along both" in run("fill in.nc --output out.tif").err


def test_a_mask_in_another_reference_system_draws_a_warning(run):
    write_tiff("in.tif", STACK[:1])
    write_tiff("mask.tif", np.uint8([MASK]))
    assert "reference system" not in run("fill in.tif --mask mask.tif --output same.npy").err
    with rasterio.open("mask.tif", "r+") as file:
        file.crs = "EPSG:32617"
    assert "another coordinate reference system" in run("fill in.tif --mask mask.tif --output other.npy").err

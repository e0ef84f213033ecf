import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.interpolate import griddata

pytestmark = pytest.mark.slow


def run(name, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(folder / "picture.png")])
    names = runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))
    assert imread(folder / "picture.png").std() > 0.05
    return names


def test_the_hybrid_network_reads_the_alarm_as_wear(tmp_path, monkeypatch):
    names = run("hybrid_network.py", tmp_path, monkeypatch)
    worn = [q.probabilities("pump")["worn"] for q in names["answers"].values()]
    assert worn[0] == pytest.approx(names["worn"].mean())
    assert worn[2] < worn[1] < worn[3]
    assert np.trapezoid(names["answers"]["gauge 72, alarm"].pdf("heat", names["x"]), names["x"]) == pytest.approx(1)


def test_the_frustrated_grid_shows_where_plain_propagation_ends(tmp_path, monkeypatch):
    names = run("frustrated_grid.py", tmp_path, monkeypatch)
    summable, plain, errors = names["radii"] < 1, names["iterations"]["plain sequential"], names["errors"]["default"]
    assert np.isfinite(names["iterations"]["default"]).all()
    assert np.isfinite(plain[summable]).all()
    assert np.isnan(plain[-1])
    assert (np.diff(errors[summable]) > 0).all()
    assert (names["errors"]["150 feedback nodes"][summable] < errors[summable]).all()


def test_the_filled_raster_beats_its_nearest_measured_cells(tmp_path, monkeypatch):
    names = run("raster_gaps.py", tmp_path, monkeypatch)
    places, y, gaps = names["lake"].coordinates, names["y"], np.isnan(names["y"])
    nearest = griddata(places[~gaps], y[~gaps], places[gaps], "nearest") - names["truth"][names["water"]][gaps]
    assert names["errors"].std() < 0.6 * nearest.std()


def test_the_intervals_between_scattered_points_hold(tmp_path, monkeypatch):
    assert 0.9 < run("scattered_points.py", tmp_path, monkeypatch)["covered"].mean() < 0.99


def test_smoothing_over_a_map_with_islands_beats_the_raw_averages(tmp_path, monkeypatch):
    names = run("regions_with_islands.py", tmp_path, monkeypatch)
    assert names["model"].constraints().shape[0] == 3
    assert names["errors"]["smoothed"] < 0.7 * names["errors"]["raw"]


def test_the_disease_map_shrinks_the_raw_rates_and_keeps_the_total(tmp_path, monkeypatch):
    names = run("disease_map.py", tmp_path, monkeypatch)
    counties, risk = names["counties"], names["risk"]
    assert names["fit"].converged
    assert (risk * counties["expected"]).sum() == pytest.approx(counties["SID74"].sum())
    assert 0.2 * names["raw"].std() < risk.std() < 0.7 * names["raw"].std()


def test_the_fitted_matern_field_beats_linear_interpolation(tmp_path, monkeypatch):
    names = run("geostatistics.py", tmp_path, monkeypatch)
    survey, others = names["survey"], names["cells"].drop(names["survey"].index)
    linear = griddata(survey[["row", "column"]], survey["height"], others[["row", "column"]]) - others["height"]
    assert names["errors"][linear.notna()].std() < linear.std()
    assert 0.9 < names["covered"] < 0.98

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import distance_transform_edt

import sparsegmrf as sg
from sparsegmrf._runtime import memory
from sparsegmrf.raster import bands, matern, plate, sampling, systems
from sparsegmrf.raster.levels import Levels
from sparsegmrf.raster.scene import Scene, shape_of
from sparsegmrf.raster.tiles import plan_tiles

from .scenes import clouds, cloudy


def worst(tiled, whole):
    assert_array_equal(np.isnan(tiled.mean), np.isnan(whole.mean))
    return np.nanmax(np.abs(tiled.mean - whole.mean) / whole.std)


def record_calls(monkeypatch, owner, name):
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or function(*given, **named))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "choices"),
    [
        (0.0, {}),
        (1.0, {"spacing": (1, 2)}),
        (0.2, {"keep_observed": True, "max_distance": 3}),
        (0.2, {"mask": np.hypot(*np.indices((30, 130))) > 20}),
    ],
)
def test_tiled_means_are_near_the_whole_factors(noise, choices):
    data = cloudy((30, 130), [(20, 2.0)], noise, 8)[1]
    whole = sg.raster.fill(data, **choices)
    tiled = sg.raster.fill(data, tile=24, **choices)
    assert 0 < worst(tiled, whole) < 0.05
    assert_allclose(tiled.std, whole.std, rtol=0.01)
    assert whole.seam == 0 < tiled.seam < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("is_sampled", [False, True])
def test_tiled_matern_fields_are_near_the_whole_factors(is_sampled, monkeypatch):
    if is_sampled:
        monkeypatch.setattr(sampling, "MOST_CELLS_FOR_WHOLE", 0)
        monkeypatch.setattr(matern, "_WINDOWS", [(70, 2)])
    data = cloudy((43, 807), [(4, 1.0), (30, 2.0)], 0.2, 25)[1]
    whole = sg.raster.fill(data, "matern")
    tiled = sg.raster.fill(data, "matern", tile=70)
    assert 0 < worst(tiled, whole) < 0.05
    assert_allclose(tiled.std, whole.std, rtol=0.01)


@pytest.mark.slow
def test_windows_of_a_scene_give_nearly_its_own_hyperparameters(monkeypatch):
    data = cloudy((100, 240), [(30, 2.0)], 0.3, 10, share=0.1)[1]
    whole = sg.raster.fill(data)
    monkeypatch.setattr(sampling, "MOST_CELLS_FOR_WHOLE", 0)
    monkeypatch.setattr(plate, "_WINDOWS", [(50, 2)])
    refined = sg.raster.fill(data, tile=100)
    assert refined.noise == pytest.approx(whole.noise, rel=0.002)
    assert worst(refined, whole) < 0.05


def test_tiles_of_one_shape_share_an_analysis_and_show_a_bar(monkeypatch, capsys):
    data = cloudy((20, 300), [(10, 1.0)], 0.0, 2, share=0.05)[1]
    analyses = record_calls(monkeypatch, systems.Automatic, "analyze")
    solved = record_calls(monkeypatch, plate.Plate, "_predict")
    sg.raster.fill(data, tile=20, progress=True)
    shapes = {patch.values.shape for _, patch in solved}
    assert len(analyses) == 1 + len(shapes) < len(solved) / 2
    assert f"0/{len(solved)}" in capsys.readouterr().err


def test_only_the_surroundings_of_a_hole_are_worked_on(monkeypatch):
    monkeypatch.setattr(plate, "_WINDOWS", [(40, 32)])
    monkeypatch.setattr(plate, "_REFINING_SIDE", 60)
    rows, columns = np.indices((600, 700))
    truth = np.sin(rows / 9) * np.cos(columns / 7)
    data = np.where(np.hypot(rows - 300, columns - 100) < 4, np.nan, truth)
    factored = record_calls(monkeypatch, systems.System, "factor")
    filled = sg.raster.fill(data, keep_observed=True, tile=200)
    assert max(system.pattern.n for system, *_ in factored) <= 60**2
    assert_array_equal(filled.mean[~np.isnan(data)], data[~np.isnan(data)])
    assert_allclose(filled.mean, truth, atol=0.01)


def test_a_gap_too_wide_for_the_tiles_warns_twice(monkeypatch):
    monkeypatch.setattr(bands, "_MOST_CELLS", 0)
    data = cloudy((30, 200), [(20, 2.0)], 0.1, 3, share=0.01)[1]
    data[:22, 30:170] = np.nan
    with pytest.warns(sg.raster.SeamWarning) as caught:
        filled = sg.raster.fill(data, tile=30)
    assert "should reach" in str(caught[0].message)
    assert f"disagree by {filled.seam:.2g} standard deviations" in str(caught[1].message)


def test_the_refusal_for_size_names_tiles_which_then_work(monkeypatch):
    data = cloudy((70, 300), [(10, 1.0)], 0.0, 2, share=0.05)[1]
    monkeypatch.setattr(plate, "_WINDOWS", [(50, 1)])
    for module in (memory, bands, sampling):
        monkeypatch.setattr(module, "available_memory", lambda: 35_000_000)
    with pytest.raises(sg.TooLargeError, match=r"70 x 300 cells.*tile=\d+.*--tile"):
        sg.raster.fill(data)
    assert np.isfinite(sg.raster.fill(data, tile=64).mean).all()


def test_a_thin_mask_is_charged_for_the_matern_fields_beneath_the_cells_left_out(monkeypatch):
    # A diagonal costs mostly the coarser grids, and stripes cost mostly the fine field between them.
    monkeypatch.setattr(memory, "available_memory", lambda: 400_000_000)
    stripes = np.indices((250, 250))[0] % 16 == 0
    for mask in (stripes, np.eye(1000, dtype=bool) | np.eye(1000, k=1, dtype=bool)):
        data = np.random.default_rng(0).normal(size=mask.shape)
        with pytest.raises(sg.TooLargeError, match="tile=") as caught:
            sg.raster.fill(data, "matern", mask=mask)
        # Both were measured at about 580 MB.
        assert 5e8 < caught.value.needed < 7e8


def test_a_thin_mask_in_a_large_scene_gives_the_matern_hyperparameters_from_windows(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_CELLS_FOR_WHOLE", 1000)
    monkeypatch.setattr(matern, "_WINDOWS", [(25, 1)])
    sampled = record_calls(monkeypatch, matern, "sample_windows")
    data = cloudy((17, 100), [(4, 1.0)], 0.2, 3)[1]
    sg.raster.fill(data, "matern", mask=np.indices(data.shape)[0] % 16 == 0, tile=100)
    assert sampled


@pytest.mark.parametrize("length", [126, 137, 148])
def test_each_window_has_the_scenes_own_coarser_nodes(length):
    def overlaps(cells):
        """For each coarser field, the inner products of the cells' weights on its nodes."""
        fields = Levels(np.ones((1, cells), bool), np.ones(2)).fields[1:]
        weights = [field.to_cells(np.eye(field.n)) for field in fields]
        return np.array([each @ each.T for each in weights])

    whole = overlaps(length)
    jobs = plan_tiles(Scene(np.ones((1, length)), None, np.ones(2), np.inf, False), 33, 7.0, 10**6)[0]
    assert len(jobs) > 2
    for job in jobs:
        columns = job.window[1]
        assert_allclose(overlaps(shape_of(job.window)[1]), whole[:, columns, columns], atol=1e-12)


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 90), st.integers(30, 150), st.integers(15, 60), st.booleans(), st.integers(0, 99))
def test_each_wanted_cell_has_one_tile_that_reaches_past_the_gap_at_its_seam(height, width, tile, keep, seed):
    gaps = clouds((height, width), 0.2, 12, np.random.default_rng(seed))
    scene = Scene(np.where(gaps, np.nan, 1.0), None, np.ones(2), np.inf, keep)
    depth = distance_transform_edt(gaps)
    assert_allclose(scene.distances((slice(0, 1), slice(5, 20)), np.inf), depth[:1, 5:20])
    jobs, shortfalls = plan_tiles(scene, tile, 5.0, 10**6)
    owners = np.zeros(gaps.shape, int)
    for job in jobs:
        assert job.window[0].start % 25 == job.window[1].start % 25 == 0
        assert (height - job.window[0].stop) % 25 == (width - job.window[1].stop) % 25 == 0
        assert gaps[job.window].shape == shape_of(job.window)
        for rows, columns in job.cores:
            owners[rows, columns] += 1
            assert job.window[1].start <= max(columns.start - 2 * depth[rows, columns.start].max() - 5, 0)
            assert job.window[0].stop >= min(rows.stop + 2 * depth[rows.stop - 1, columns].max() + 5, height)
    assert (owners[scene.wanted] == 1).all()
    assert not shortfalls

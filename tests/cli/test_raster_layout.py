import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from matplotlib import cbook
from numpy.testing import assert_allclose, assert_array_equal

from sparsegmrf.cli._raster import read_raster

from .test_fill import terrain

CELLS = terrain((8, 6)).round(4)
EASTING = 500_000 + 30 * np.arange(6)
NORTHING = 4_000_000 - 30 * np.arange(8)
FRAME = pd.DataFrame(CELLS, NORTHING, EASTING)
MONTHS = pd.DataFrame(CELLS, range(2001, 2009), ["Jan", "Feb", "Mar", "Apr", "May", "Jun"])
NAMED = FRAME.set_axis(list("abcdefgh"))
POINTS = pd.DataFrame({"easting": np.tile(EASTING, 8), "northing": np.repeat(NORTHING, 6), "z": CELLS.ravel()})
BOTH = "--header-lines 1 --label-columns 1"


@pytest.fixture
def fill(run):
    def fill(text, flags="", output="out.npy"):
        Path("in.csv").write_text(text, encoding="utf-8")
        return run(f"fill in.csv --output {output} {flags}")

    return fill


@pytest.fixture
def expected(run):
    np.save("plain.npy", CELLS)
    assert run("fill plain.npy --output expected.npy").status == 0
    return np.load("expected.npy")


LABELLED = {
    "coordinates": (FRAME.to_csv(), BOTH),
    "a corner of 0": (FRAME.to_csv(index_label="0"), BOTH),
    "a corner of text": (FRAME.to_csv(index_label="y/x"), BOTH),
    "semicolons": (FRAME.to_csv(sep=";", decimal=","), BOTH),
    "rounded degrees": (pd.DataFrame(CELLS, (np.arange(8) / 3).round(2), (np.arange(6) / 3).round(2)).to_csv(), BOTH),
    "counted from 1": (pd.DataFrame(CELLS, range(1, 9), range(1, 7)).to_csv(), BOTH),
    "a title": ("Heights\n\n" + FRAME.to_csv(), "--header-lines 3 --label-columns 1"),
    "only a header": (FRAME.to_csv(index=False), "--header-lines 1"),
    "uneven wavelengths": (FRAME.to_csv(index=False, header=[440, 490, 560, 665, 705, 842]), "--header-lines 1"),
    "only row names": (FRAME.to_csv(header=False), "--label-columns 1"),
    "years": (MONTHS.to_csv(index_label="Year"), "--label-columns 1"),
    "years in German": (MONTHS.to_csv(index_label="Jahr"), "--label-columns 1"),
    "an index and years": (MONTHS.reset_index(names="YEAR").to_csv(), "--label-columns 2"),
    "stations": (MONTHS.set_axis([3, 1, 2, 8, 5, 4, 7, 6]).to_csv(index_label="Station"), "--label-columns 1"),
    "dates": (MONTHS.set_axis(pd.date_range("2024", periods=8)).to_csv(index_label="when"), "--label-columns 1"),
    "names beside numbered columns": (NAMED.to_csv(index_label="transect"), "--header-lines 1"),
    "a list": (POINTS.to_csv(index=False), "--xyz 1,2,3"),
    "a list without a header": (POINTS.dropna().to_csv(index=False, header=False, sep=" "), "--xyz 1,2,3"),
    "a shuffled list": (POINTS.sample(frac=1, random_state=0).to_csv(index=False, header=list("abc")), "--xyz 1,2,3"),
    "a list with an index": (POINTS[["z", "northing", "easting"]].to_csv(), "--xyz 4,3,2"),
}


@pytest.mark.parametrize("case", LABELLED)
def test_labels_stop_the_command_and_the_flags_that_it_names_settle_it(case, fill, expected):
    text, flags = LABELLED[case]
    status, _, err = fill(text)
    assert status == 2
    assert all(flag in err for flag in re.findall(r"--\S+ \S+", flags))
    status, _, err = fill(text, flags)
    assert status == 0
    assert "warning" not in err
    assert_array_equal(np.load("out.npy"), expected)


def test_flags_can_say_that_everything_is_cells(fill):
    assert fill(FRAME.to_csv(), "--header-lines 0 --label-columns 0").status == 0
    assert np.load("out.npy").shape == (2, 9, 7)
    assert fill(POINTS.to_csv(index=False), "--label-columns 0").status == 0
    assert np.load("out.npy").shape == (2, 48, 3)


def clean_rasters():
    rows, columns = np.indices((8, 6))
    yield from (2.0 * rows + 3 * columns, rows**2 + 1.0 * columns, (rows + 1.0) * (columns + 1), 0.0 * rows)
    yield from (terrain((8, 6), seed=seed) for seed in range(20))
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as sample:
        heights = sample["elevation"].astype(float)
    yield from (heights[k : k + 12, k : k + 10].copy() for k in range(0, 300, 10))


@pytest.mark.parametrize("corner_is_gap", [False, True])
def test_cells_alone_are_read_without_a_word(corner_is_gap, tmp_path):
    for cells in clean_rasters():
        if corner_is_gap:
            cells[0, 0] = np.nan
        pd.DataFrame(cells).to_csv(tmp_path / "in.csv", header=False, index=False)
        assert_array_equal(read_raster(tmp_path / "in.csv", None, None).values, cells)


@pytest.mark.parametrize(
    "text",
    [
        MONTHS.to_csv(index=False).replace("\n", ",\n"),
        MONTHS.set_axis(list("abcdefgh")).to_csv() + ",,,,,,\n,,,,,,\n",
        "```csv\n" + FRAME.to_csv(index=False, header=False).replace("-", "\N{MINUS SIGN}") + "```\n",
    ],
    ids=["a separator at each line's end", "empty rows below named ones", "from Markdown"],
)
def test_padding_is_no_part_of_the_raster(text, tmp_path):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    assert_array_equal(read_raster(tmp_path / "in.csv", None, None).values, CELLS)


SCATTERED = pd.DataFrame(np.random.default_rng(0).random((20, 3)) * 100 + [5e5, 4e6, 0])


@pytest.mark.parametrize(
    ("text", "flags", "status", "cause"),
    [
        (NAMED.to_csv(header=False) + "Total,1,2,3,4,5,6\n", "", 2, "line 9 holds totals"),
        (MONTHS.assign(Annual=CELLS[:, 0]).to_csv(index=False), "", 0, "column 7 of in.csv is taken as cells"),
        (MONTHS.assign(note="seen").to_csv(index=False), "", 2, "move it before the cells"),
        ("Heights\n" + FRAME.to_csv(index_label="y"), BOTH, 0, "pass --header-lines 2"),
        (SCATTERED.to_csv(index=False, header=False), "", 0, "may be a list of points"),
        (SCATTERED.to_csv(index=False, header=False), "--xyz 1,2,3", 2, "not on a regular grid"),
        (POINTS.to_csv(index=False), "--xyz 2,1,3", 0, "has them in columns 1 and 2"),
        (POINTS.to_csv(index=False) + "500000,4000000,1\n", "--xyz 1,2,3", 2, "in line 2 and again in line 50"),
        (POINTS.to_csv(index=False) + "500000,,1\n", "--xyz 1,2,3", 2, "line 50 has no y"),
        ("0,0,1\n1,1,1\n9000,9000,1\n", "--xyz 1,2,3", 2, "9,001 x 9,001 cells"),
        ("1,2,3\n", "--xyz 1,2,4", 2, "names column 4"),
        ("1,2,3\n", "--xyz 1,1,3", 2, "three different columns"),
        ("1,2,3\n", "--label-columns 3", 2, "only 3 cells"),
        ("1,2,3\n", "--header-lines 1", 2, "no cells from line 2"),
        ("1,2,3\n4,5_0,6\n", "", 2, "'5_0'"),
    ],
    ids=range(15),
)
def test_what_is_doubtful_is_named(text, flags, status, cause, fill):
    outcome = fill(text, flags)
    assert outcome.status == status
    assert cause in outcome.err


def test_a_list_comes_out_at_its_own_coordinates(fill, expected):
    # No point has the third x, so that column of the grid is known only from the step.
    points = POINTS.assign(easting=np.tile((10 + np.arange(6) / 3).round(3), 8))
    assert fill(points[points["easting"] != 10.667].to_csv(index=False), "--xyz 1,2,3", "out.csv").status == 0
    result = pd.read_csv("out.csv")
    assert list(result) == ["x", "y", "mean", "std"]
    assert_allclose(result[["x", "y"]], points[["easting", "northing"]], rtol=0, atol=1e-3)
    assert set(result["x"]) > set(points["easting"]) - {10.667}
    assert fill(POINTS.to_csv(index=False), "--xyz 1,2,3", "out.tif").status == 0
    with rasterio.open("out.tif") as file:
        assert file.xy(2, 5) == (EASTING[5], NORTHING[2])
        assert_array_equal(file.read(), expected)


@pytest.mark.parametrize(
    "marker", ["-3.4028235e38", "-3.40282e+38", "-3.4e+38", "3.4028235e38", "9.96921e36", "1e20", "-999.9", "32767"]
)
def test_a_usual_nodata_gets_a_hint_that_works(marker, fill, expected):
    text = FRAME.to_csv(header=False, index=False, na_rep=marker)
    hint = re.search(r"If it marks gaps, pass (\S+)", fill(text).err)
    assert "warning" not in fill(text, hint[1]).err
    assert_array_equal(np.load("out.npy"), expected)


def test_a_layout_is_refused_for_a_binary_file(run):
    np.save("in.npy", CELLS)
    assert "no CSV file" in run("fill in.npy --output out.npy --header-lines 1").err


def test_the_advice_names_a_second_column_of_labels(fill, expected):
    text = MONTHS.set_axis(range(1, 7), axis=1).reset_index(names="year").to_csv()
    assert "If 'year' heads labels too, pass --label-columns 2" in fill(text).err
    assert fill(text, "--header-lines 1 --label-columns 2").status == 0
    assert_allclose(np.load("out.npy"), expected)


def test_a_missing_year_is_told(fill):
    assert "neighbours" not in fill(MONTHS.to_csv()).err
    assert "rows 2002 and 2004 of in.csv are taken as neighbours" in fill(MONTHS.drop(2003).to_csv()).err

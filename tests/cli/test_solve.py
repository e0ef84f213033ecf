import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg

from ..matrices import C4, T, equicorrelated, grid

H = [1.5, -2.0, 0.25]


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"node": str})


@pytest.fixture
def solve(run):
    """Solve with T and an h.csv of this content."""
    sg.io.write_matrix(T, "J.mtx")

    def solve(content):
        Path("h.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return run("solve J.mtx h.csv")

    return solve


@pytest.mark.parametrize("solver", ["auto", "cholesky"])
def test_the_answer_is_that_of_the_dense_inverse(solver, run):
    J, h = grid(9, 9), np.random.default_rng(0).standard_normal(81)
    sg.io.write_matrix(J, "J.npz")
    np.savetxt("h.csv", h, header="made by savetxt")
    assert run(f"solve J.npz h.csv --solver {solver} --output out.csv") == (0, "", "")
    result, covariance = pd.read_csv("out.csv"), np.linalg.inv(J.toarray())
    assert list(result) == ["node", "mean", "std"]
    assert_allclose(result, np.column_stack([range(81), covariance @ h, covariance.diagonal() ** 0.5]), atol=1e-12)


def test_without_h_the_mean_is_zero(run):
    sg.io.write_matrix([[4.0]], "J.mtx")
    assert run("solve J.mtx") == (0, "node,mean,std\n0,0.0,0.5\n", "")


def test_std_is_given_only_where_it_is_exact(run):
    sg.io.write_matrix(C4 + np.eye(4), "ring.mtx")
    status, out, err = run("solve ring.mtx --solver gabp")
    assert (status, list(table(out))) == (0, ["node", "mean"])
    assert "std is left out" in err
    sg.io.write_matrix(T, "tree.mtx")
    assert_allclose(table(run("solve tree.mtx --solver gabp").out)["std"] ** 2, [0.75, 1, 0.75])


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ("1.5\n-2\n0.25", "012"),
        ("\ufeffh\r\n1.5\r\n\r\n\N{MINUS SIGN}2\r\n 2.5E-1 \r\n\r\n", "012"),
        ("1.5, -2, 0.25\n", "012"),
        ("value\n1.5\n-2\n0.25\n", "012"),
        ("h\n1,5\n-2\n0,25\n", "012"),
        ('"1,5"\n-2\n"0,25"\n', "012"),
        ("node,h\n2,0.25\n0,1.5\n1,-2\n", "012"),
        ("H (mm),Node\n0.25,3\n1.5,1\n-2,2\n", "123"),
        ("0,1.5\n1,-2\n2,0.25\n", "012"),
        ("Run 7, second try\nYear;2024\n;\nnode;h;\na;1,5;\n;;\nb;-2;\nc;0,25;\n", "abc"),
        ("sep=;\nnode;h\n0;1.5\n1;-2\n2;0.25\n", "012"),
        ("a\t1,5\nb\t-2\nc\t0,25\n", "abc"),
        ("a   1.5\nb  -2\nc   0.25\n", "abc"),
        ("node,,h,note\n,,(mm),\na,,1.5,x\nb,,-2,\nc,,0.25,y\n", "abc"),
        (pd.Series(H).to_csv(), "012"),
        (pd.DataFrame({"node": list("abc"), "h": H}).to_csv(), "abc"),
        (pd.DataFrame({"x": [0.1, 0.2, 0.3], "h": H}).to_csv(index=False), "012"),
        ('"","x"\n"1",1.5\n"2",-2\n"3",0.25\n', "123"),
        ('"h"\n"1" 1.5\n"2" -2\n"3" 0.25\n', "123"),
        ('region,h\n"a, b; c",1.5\nNew York,-2\nKöln,0.25\n', ["a, b; c", "New York", "Köln"]),
    ],
)
def test_h_as_users_save_it(content, nodes, solve):
    status, out, err = solve(content)
    assert (status, err) == (0, "")
    assert table(out)["node"].tolist() == list(nodes)
    assert_allclose(table(out)["mean"], np.linalg.solve(T, H))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "0 values, but J has 3 rows"),
        ("h\n1\n2\n", "2 values, in lines 2 to 3"),
        ("0\n1\n2\n3\n", "If the first is a header"),
        ("0,5\n1,5\n2,5\n", "`node,h` or `h`"),
        ("1,5\n2\n2,5\n", "`node,h` or `h`"),
        ("node,h\n0,1,5\n1,2\n2,3\n", "line 2 has more cells"),
        ("node;h\n0;1,234\n1;2\n2;3\n", "line 2 has '1,234'"),
        ("node;h\n0;1\n1;1.234\n2;3\n", "line 3 has '1.234'"),
        ("node;h\n0;1.234,5\n1;2\n2;3\n", "decimals or thousands"),
        ("h\n=1+1\n2\n3\n", "line 2 has the formula"),
        ("h\n1\nNA\n3\n", "line 3 has 'NA'"),
        ("h\nNA\n1\n3\n", "line 2 has 'NA'"),
        ("h\n1\ninf\n3\n", "line 3 has 'inf'"),
        ("node,h\na,1\nb,\nc,3\n", "line 3 has ''"),
        ("node,h\na,1\n,2\nc,3\n", "line 3 has a value but no node"),
        ("node,h\na,1\nb,2\na,3\n", "line 2 and again in line 4"),
        ("node\n0\n1\n2\n", "no values"),
        ("1,2,3\n4,5,6\n7,8,9\n", "table of 3 columns"),
        ("0.5,1\n0.25,2\n0.1,3\n", "table of 2 columns"),
        ("h\n1\n2\n3\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_h_is_refused_with_its_cause(content, cause, solve):
    status, out, err = solve(content)
    assert (status, out) == (2, "")
    assert err.startswith("sparsegmrf: Cannot read h.csv")
    assert cause in err


def test_numbers_that_are_no_positions_are_labels_and_that_is_said(solve):
    _, out, err = solve("node,h\n10,1.5\n02,-2\n7,0.25\n")
    assert table(out)["node"].tolist() == ["10", "02", "7"]
    assert_allclose(table(out)["mean"], np.linalg.solve(T, H))
    assert "taken as labels" in err


def test_a_label_that_a_spreadsheet_would_run_is_written_as_text(solve):
    assert table(solve("node,h\n=1+1,1\n@a,2\n-3,3\n").out)["node"].tolist() == ["'=1+1", "'@a", "-3"]


@pytest.mark.parametrize(
    ("J", "flags", "status", "cause"),
    [
        (equicorrelated(-0.6), "", 1, "indefinite"),
        (C4, "--solver gabp", 1, "not positive definite"),
        (np.triu(T), "", 2, "`symmetric` for `general`"),
        (T[:2], "", 2, "square"),
        (T, "--solver magic", 2, "one of auto"),
        (T, "absent.csv", 2, "No such file"),
    ],
)
def test_a_failure_has_its_status_and_leaves_the_old_output(J, flags, status, cause, run):
    sg.io.write_matrix(J, "J.mtx")
    Path("out.csv").write_text("old")
    outcome = run(f"solve J.mtx {flags} --output out.csv")
    assert outcome.status == status
    assert cause in outcome.err
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["J.mtx", "out.csv"]


def test_a_file_cut_inside_an_exponent(run):
    Path("J.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n2 2 1.4E")
    status, _, err = run("solve J.mtx")
    assert status == 2
    assert "line 4" in err


@pytest.mark.parametrize(
    ("output", "cause"), [("absent/a.csv", "Cannot write"), (".", "Cannot write"), ("link", "overwrite an input")]
)
def test_a_bad_output_is_refused_before_anything_is_read(output, cause, run):
    Path("J.mtx").write_text("damaged")
    Path("link").symlink_to("J.mtx")
    status, _, err = run(f"solve J.mtx --output {output}")
    assert status == 2
    assert cause in err
    assert Path("J.mtx").read_text() == "damaged"


@pytest.mark.parametrize("solver", ["cg", "gabp"])
def test_samples_add_estimates_with_their_errors_and_never_a_column_std(run, solver):
    sg.io.write_matrix(J := grid(12, 12), "J.mtx")
    status, out, err = run(f"solve J.mtx --solver {solver} --samples 100 --seed 0")
    table = pd.read_csv(io.StringIO(out))
    assert (status, list(table)) == (0, ["node", "mean", "std_estimate", "std_error"])
    assert "std is left out" in err
    assert 0.7 < ((table["std_estimate"] - sg.GMRF(J).std()) / table["std_error"]).std() < 1.3
    assert run(f"solve J.mtx --solver {solver} --samples 100 --seed 0").out == out
    assert run("solve J.mtx --samples 1").status == run("solve J.mtx --seed 1").status == 2


@pytest.mark.parametrize(
    "labels",
    [
        ["a\N{MINUS SIGN}b", "a-b", "\N{MINUS SIGN}3"],
        ["01", "02", "03"],
        ["0_2", "0_0", "0_1"],
        [" a", "a ", 'say "a"'],
        ["# 1", "two\n# lines", "a;=1"],
        ["NA", "nan", "1e5"],
    ],
)
def test_labels_come_out_as_they_went_in_and_can_be_read_again(labels, solve):
    text = pd.DataFrame({"node": labels, "h": H}).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    out = solve(text).out
    result = pd.read_csv(io.StringIO(out), dtype={"node": str}, keep_default_na=False)
    assert result["node"].tolist() == labels
    assert_allclose(result["mean"], np.linalg.solve(T, H))
    again = solve(out.replace("mean", "h")).out
    assert [row[0] for row in csv.reader(io.StringIO(again))][1:] == labels


def test_the_header_shows_the_separator_whatever_the_labels_hold(solve):
    result = table(solve("node,h\na;1,2\nb;2,5\nc;3,4\n").out)
    assert result["node"].tolist() == ["a;1", "b;2", "c;3"]
    assert_allclose(result["mean"], np.linalg.solve(T, [2, 5, 4]))


def test_labels_are_written_as_utf8_in_any_locale(solve, monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    solve("node,h\nKöln,1\n東京,2\nc,3\n")
    assert table(stream.buffer.getvalue().decode())["node"].tolist() == ["Köln", "東京", "c"]


def test_no_label_that_only_python_takes_for_a_number_is_left_to_run(solve):
    _, out, err = solve('node,h\n-inf,1\n" =A1",2\n+1_0,3\n')
    assert table(out)["node"].tolist() == ["'-inf", "' =A1", "'+1_0"]
    assert "apostrophe" in err


def test_an_ignored_column_that_may_hold_the_nodes_is_named(solve):
    assert "column 1 of the potential's file is ignored" in solve("row,h,x\n2,1,0.5\n0,2,0.5\n1,3,0.5\n").err
    assert solve("h,note\n1,seen\n2,seen\n3,\n")[::2] == (0, "")

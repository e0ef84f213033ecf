"""A loaded field behaves as the saved one, and a bad file gets our error."""

import datetime
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.dense import on_subspace
from tests.matrices import C4, P3, T, grid, seeds
from tests.solvers.test_conformance import OnlySolves

SAMPLE = Path(__file__).with_name("field-v1.npz")


def sample():
    """The field that field-v1.npz holds. It uses every part of the format."""
    G = nx.Graph([("a", "b"), ("b", 3), (3, ("c", 1.5)), ("é", "f")])
    field = sg.models.ICAR(G, scaled=False).field(precision=2.0, solver=sg.solvers.Cholesky("amd"))
    field = field.observe([1.0, np.nan, -0.5], at=["a", "b", "é"], noise_variance=0.25).condition([3], [0.2])
    return field.marginal(["f", "b", "a", ("c", 1.5)]).observe([0.7], A=[[1, 1, 0, 0]], noise_variance=2.0)


def reloaded(field, folder, **options):
    field.save(folder / "field.npz")
    return sg.load(folder / "field.npz", **options)


def check_same(first, second):
    assert first.labels == second.labels
    assert (first.precision != second.precision).nnz == 0
    assert_array_equal(first.expand(first.mean()), second.expand(second.mean()))
    assert_array_equal(first.sample(2, rng=0), second.sample(2, rng=0))
    assert_allclose(first.var(), second.var(), rtol=1e-12)
    assert first.log_evidence() == pytest.approx(second.log_evidence(), rel=1e-12)
    assert first.logpdf(first.mean()) == pytest.approx(second.logpdf(first.mean()), rel=1e-12)


def rewritten(folder, change):
    with np.load(SAMPLE) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    change(arrays, header)
    np.savez(folder / "changed.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return folder / "changed.npz"


def test_a_file_of_version_1_still_opens():
    field = sg.load(SAMPLE)
    assert field.labels == ["f", "b", "a", ("c", 1.5)]
    R = 2 * sp.block_diag([nx.laplacian_matrix(nx.path_graph(size)) for size in (4, 2)]).toarray()
    covariance = on_subspace(R, 0, [[1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]])[1]
    B, y = np.vstack([np.eye(6)[[0, 4, 2]], [0, 1, 0, 0, 0, 1]]), np.array([1, -0.5, 0.2, 0.7])
    spread = B @ covariance @ B.T + np.diag([0.25, 0.25, 0, 2])
    assert_allclose(field.mean(), (covariance @ B.T @ np.linalg.solve(spread, y))[[5, 1, 0, 3]])
    assert field.log_evidence() == pytest.approx(sg.GMRF.from_moments(np.zeros(4), spread).logpdf(y))
    later = [f.constrain([1, 0, -1, 0]).log_evidence() for f in (field, sample())]
    assert later[0] == pytest.approx(later[1])


def test_what_is_written_today_is_still_version_1(tmp_path):
    sample().save(tmp_path / "field.npz")
    with np.load(SAMPLE) as released, np.load(tmp_path / "field.npz") as today:
        assert set(today) == set(released)
        for name in set(released) - {"header"}:
            assert_allclose(today[name], released[name], atol=1e-12, err_msg=name)
        # A log determinant may differ in its last digits on another machine.
        was, now = (json.loads(file["header"].tobytes(), parse_float=_rounded) for file in (released, today))
    # A solver may have gained settings since the sample was written.
    assert now.pop("solver")["settings"].items() >= was.pop("solver")["settings"].items()
    assert now == was


def _rounded(text):
    return round(float(text), 10)


FIELDS = {
    "plain": lambda: sg.GMRF(grid(9, 9), np.arange(81.0)),
    "by its mean": lambda: sg.GMRF(T, mean=[1e9, 2, 3], labels=[2**70, "x", (1, ("y", 2.5))]),
    "improper prior": lambda: sg.GMRF(P3, null_space=np.ones(3)).observe([0, np.nan, 4], noise_variance=1),
    "constrained": lambda: sg.GMRF(C4, labels=[7, 5, 3, 1]).constrain([1, 1, 1, 1], 2).condition([5], [1.0]),
    "model": lambda: sg.models.BYM2(nx.path_graph(4)).field(phi=0.3),
    "long walk": lambda: sg.models.RandomWalk(20_000, order=2).field().observe(0.0, noise_variance=1e-3),
    "on a cut ring": lambda: sg.GMRF(C4 + sp.eye_array(4), solver=sg.solvers.BeliefPropagation(1e-13, feedback=[2])),
    "own ordering": lambda: sg.GMRF(grid(5), 1, solver=sg.solvers.Cholesky([4, 2, 0, 1, 3])).condition([1], [2.0]),
    "everything": sample,
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_loaded_field_behaves_as_the_saved_one_in_later_calls(name, tmp_path):
    field = FIELDS[name]()
    loaded, last = reloaded(field, tmp_path), [field.labels[-1]]
    check_same(loaded, field)
    check_same(*(f.observe([1.0], at=last, noise_variance=0.5) for f in (loaded, field)))
    check_same(*(f.with_potential(1.0) for f in (loaded, field)))
    if field.n < 100:
        check_same(*(f.constrain(np.arange(f.n) == 0, 0.1).marginal(last) for f in (loaded, field)))
    check_same(reloaded(loaded, tmp_path), field)


def test_an_improper_prior_saves_without_being_factored(tmp_path):
    loaded = reloaded(sg.GMRF(P3), tmp_path)
    assert_allclose(loaded.observe([0, np.nan, 4], noise_variance=1).mean(), [1, 2, 3])


def test_a_solver_of_ones_own_must_be_given_again(tmp_path):
    field = sg.GMRF(T, 1.0, solver=OnlySolves())
    with pytest.raises(sg.InvalidInputError, match=r"OnlySolves\. Pass solver="):
        reloaded(field, tmp_path)
    assert_allclose(reloaded(field, tmp_path, solver="auto").var(), [0.75, 1, 0.75])


@pytest.mark.parametrize("label", [datetime.date(2020, 1, 1), (1, frozenset()), float("inf")])
def test_a_label_that_cannot_be_stored_leaves_the_old_file_whole(label, tmp_path):
    (path := tmp_path / "field").write_text("old")
    with pytest.raises(sg.InvalidInputError, match="Saved labels must be"):
        sg.GMRF([[1.0]], labels=[label]).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, h: h.update(version=3), "version 3, and this sparsegmrf reads versions 1 and 2"),
        (lambda a, h: h.update(format="other"), "no saved field"),
        (lambda a, h: h.update(links=[]), "number of links"),
        (lambda a, h: h["solver"].update(name="os.system"), "damaged"),
        (lambda a, h: a.pop("0.prior.e"), "lacks 0.prior.e"),
        (lambda a, h: a["0.prior.J.indices"].fill(99), "indices must lie between"),
        (lambda a, h: a["0.kept"].fill(0), "distinct positions"),
        (lambda a, h: a["1.prior.h"].fill(np.nan), "finite"),
        (lambda a, h: a.update({"0.prior.h": np.array([print] * 6)}), "damaged"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(change, message, tmp_path):
    with pytest.raises(sg.InvalidInputError, match=f"changed.npz.*{message}"):
        sg.load(rewritten(tmp_path, change))


def test_other_files_are_refused(tmp_path):
    sp.save_npz(tmp_path / "matrix.npz", P3)
    (tmp_path / "text.npz").write_text("hello")
    for name, message in ("matrix", "read_matrix"), ("text", "no saved field"), ("absent", "No such file"):
        with pytest.raises(sg.InvalidInputError, match=message):
            sg.load(tmp_path / f"{name}.npz")


@given(st.booleans(), seeds)
def test_damaged_bytes_never_give_another_field(tmp_path, cut, seed):
    rng, data = np.random.default_rng(seed), bytearray(SAMPLE.read_bytes())
    place = rng.integers(len(data))
    data[place:] = b"" if cut else bytes([data[place] ^ rng.integers(1, 256)]) + data[place + 1 :]
    (tmp_path / "damaged.npz").write_bytes(data)
    try:
        field = sg.load(tmp_path / "damaged.npz")
    except sg.GMRFError:
        return
    check_same(field, sg.load(SAMPLE))

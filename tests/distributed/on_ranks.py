"""Tests that every rank runs together. test_mpi.py starts them under mpiexec."""

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py import MPI
from numpy.testing import assert_allclose

import sparsegmrf as sg
from benchmarks.workloads import lattice, shifted
from sparsegmrf.solvers import Petsc
from sparsegmrf.solvers.petsc.system import System

comm = MPI.COMM_WORLD
DOMINANT = shifted(lattice(7, 6, 5))
SQUARED = shifted(lattice(15, 14), 0.8) @ shifted(lattice(15, 14), 0.8)
H = np.cos(np.arange(210))


def own(n, share=0.3):
    return slice(round(share * n), n) if comm.rank else slice(0, round(share * n))


def spread(J, h=None, share=0.3, **options):
    rows = own(J.shape[0], share)
    return sg.GMRF.from_local_rows(sp.csr_array(J)[rows], None if h is None else h[rows], comm=comm, **options)


@pytest.mark.parametrize("share", [0.3, 0.0, 1.0])
@pytest.mark.parametrize(
    "solver", ["petsc", Petsc(preconditioner="gamg"), Petsc("mumps")], ids=["hypre", "gamg", "mumps"]
)
def test_means_match_the_serial_ones_even_if_a_rank_has_no_rows(solver, share):
    field, serial = spread(SQUARED, H, share, solver=solver), sg.GMRF(SQUARED, H)
    assert isinstance(field, sg.GMRF)
    assert list(field.labels) == list(range(210))[own(210, share)]
    assert_allclose(field.gather(field.mean()), serial.mean(), atol=1e-7)
    assert_allclose(field.with_potential(2 * field.potential).mean(), 2 * field.mean(), atol=1e-7)
    assert (field.gather(field.mean(), root=1) is None) == (comm.rank == 0)


@pytest.mark.parametrize("share", [0.3, 0.0])
@pytest.mark.parametrize("preconditioner", ["hypre", "gamg", "jacobi"])
def test_precise_observations_in_mixed_units_are_right_at_every_node(preconditioner, share):
    units = 10 ** np.random.default_rng(0).uniform(-6, 6, 210)
    J = sp.diags_array(units) @ lattice(15, 14) @ sp.diags_array(units)
    y = np.where(H > 0.99, 1e6 + np.arange(210), np.nan) / units
    variance = 1e-12 / units**2
    rows = own(210, share)
    prior = spread(J, share=share, solver=Petsc(preconditioner=preconditioner))
    mean = prior.observe(y[rows], noise_variance=variance[rows]).mean()
    assert_allclose(mean, sg.GMRF(J).observe(y, noise_variance=variance).mean()[rows], rtol=1e-10)


def test_mumps_gives_densities_and_evidence_in_any_units():
    units = 10.0 ** np.random.default_rng(0).integers(-7, 7, 210)
    J, y, rows = sp.diags_array(units) @ SQUARED @ sp.diags_array(units), np.where(H > 0, H / units, np.nan), own(210)
    field = spread(J, H * units, solver=Petsc("mumps")).observe(y[rows], noise_variance=units[rows] ** -2)
    serial = sg.GMRF(J, H * units).observe(y, noise_variance=units**-2)
    assert_allclose(field.mean(), serial.mean()[rows], rtol=1e-9)
    x = serial.sample(2, rng=0)
    found, expected = (
        [f.logdet(), f.entropy(), f.log_evidence(), *f.logpdf(at)] for f, at in ((field, x[:, rows]), (serial, x))
    )
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("J", [DOMINANT, SQUARED], ids=["perturbation", "lanczos"])
def test_draws_and_estimates(J):
    field, serial = spread(J, H, share=0.5), sg.GMRF(J, H)
    white = sg.solvers.cholesky(J).whiten((field.gather(field.sample(150, rng=0)) - serial.mean()).T)
    # These are the bounds of Marchenko and Pastur for white noise of this shape, with a margin.
    assert 1.9 < np.linalg.svd(white, compute_uv=False)[-1] < np.linalg.norm(white, 2) < 28
    assert white.var() == pytest.approx(1, abs=0.03)
    value, error = map(field.gather, field.estimate_var(100, rng=0))
    assert 0.8 < ((value - serial.var()) / error).std() < 1.25
    value, error = field.estimate_logdet(50, rng=0)
    assert abs(value - serial.logdet()) < 3.5 * error < 6


@pytest.mark.parametrize("method", ["cg", "mumps"])
@pytest.mark.parametrize(
    ("J", "kind"),
    [
        (shifted(lattice(9, 9), -0.5), "indefinite"),
        (abs(shifted(lattice(3000), -1e-4)), "indefinite"),
        (0.1 * lattice(9, 9), "semidefinite"),
        (sp.diags_array([1.0, 2, 3, -1]), "indefinite"),
        (sp.csr_array([[2.0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]]), "indefinite"),
    ],
)
def test_a_matrix_that_is_not_definite_gives_every_rank_its_part_of_a_witness(method, J, kind):
    field = spread(J, np.random.default_rng(0).standard_normal(J.shape[0]), solver=Petsc(method))
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        field.mean()
    witness = field.gather(caught.value.witness)
    assert caught.value.kind == kind
    assert witness @ J @ witness < 0 if kind == "indefinite" else np.abs(J @ witness).max() < 1e-12


def test_the_inertia_finds_a_singular_part_that_the_probe_misses_in_a_few_solves(monkeypatch):
    solves, solve = [], System.__matmul__
    monkeypatch.setattr(System, "__matmul__", lambda *arguments: solves.append(1) or solve(*arguments))
    field = spread(sp.block_diag([abs(lattice(2000)), DOMINANT]), solver=Petsc("mumps"))
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
        field.logdet()
    assert_allclose(np.abs(field.gather(caught.value.witness)), np.arange(2210) < 2000, atol=1e-4)
    assert 0 < len(solves) < 10


def changed(row, column, value):
    J = DOMINANT.tolil()
    J[row, column] = value
    return J


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spread(changed(200, 3, 0.5)), r"symmetric, but J\[3, 200\] is 0.0 and J\[200, 3\] is 0.5"),
        (lambda: spread(changed(200, 3, np.nan)), r"On rank 1: .*J\[200, 3\] is nan"),
        (lambda: spread(DOMINANT, np.where(np.arange(210) == 100, np.inf, 0)), "On rank 1: .*node 100"),
        (lambda: spread(DOMINANT, start=60 * comm.rank), "overlap: rank 1's start at 60"),
        (lambda: spread(DOMINANT, start=70 * comm.rank), "leave a gap: rank 1's start at 70"),
        (lambda: sg.GMRF.from_local_rows(DOMINANT[:100]), r"leave a gap: the ranks have \[100, 100\] of J's 210"),
        (lambda: sg.GMRF.from_local_rows(DOMINANT), "overlap"),
        (lambda: spread(DOMINANT, solver="cg"), 'needs solver="petsc"'),
        (lambda: spread(DOMINANT).observe([1.0], at=[0], noise_variance=1), "On rank 1: .*unknown label 0"),
        (lambda: spread(DOMINANT).sample(2 + comm.rank), "same on every rank"),
        (lambda: spread(DOMINANT).var(), "estimate_var"),
        (lambda: spread(DOMINANT).logdet(), "mumps"),
        (lambda: spread(DOMINANT).condition([0], [1.0]), "in one process"),
        (lambda: spread(DOMINANT, H, solver=Petsc(preconditioner="jacobi", max_iter=3)).mean(), "relative residual"),
        (lambda: spread(DOMINANT, H, solver=Petsc(options={"ksp_type": "nothing"})).mean(), "PETSc failed"),
        (lambda: sg.graph.components(spread(DOMINANT)), "in one process"),
    ],
)
def test_an_error_is_raised_on_every_rank(call, message):
    with pytest.raises(sg.GMRFError, match=message):
        call()


def test_a_grid_model_builds_only_each_ranks_rows():
    model = sg.models.Matern(sg.models.Grid((20, 5, 4), periodic=(True, False, False)))
    field = model.local_field(comm, range=3.0, sigma=2.0, solver=Petsc("mumps"))
    assert "_stiffness" not in vars(model)
    assert field.logdet() == pytest.approx(model.field(range=3.0, sigma=2.0).logdet())

"""The one distribution class."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, Seed, as_count, as_floats, as_generator, as_vector, read_only, require
from .._base.indexes import index_of, require_same_rows
from .._base.labels import Labels, labels_of_matrix, optional_labels
from .._base.matrix import Symmetric, as_finite_csr, weighted_gram
from .._native.symmetry import checked_symmetric
from .._runtime.accuracy import MORE_OBSERVATIONS, collect_accuracy_warnings, warn_if_inaccurate
from .._runtime.locks import Once
from .._runtime.memory import require_memory
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.choice import as_solver
from ..solvers.interface import Solver, batches, noise_batches
from ..solvers.iterative.estimates import Estimate, estimate_variances
from .constraints import constrained, restricted
from .distributed import Distributed, communicator, spread_rows
from .history import LOG_TWO_PI, History, Observations, lifted
from .marginal import marginal_precision
from .moments import invert_covariance
from .normalisation import Normalisation, PseudoDeterminant, stated_determinant
from .null_space import as_basis
from .precision import Precision
from .storage import Link, Part, read_links, write_links

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["GMRF", "load"]


class GMRF:
    """The Gaussian Markov random field p(x) ∝ exp(−½ xᵀJx + hᵀx).

    A field is immutable. It factors J once, at the first query that needs it, so a singular J may be held
    and observed. Results are float64 arrays in node order, and those that the field keeps are read-only.

    Arguments are read by position, so a Series or a DataFrame that lists the nodes in another order is refused. If
    the labels are 0 to n − 1, its index may hold row numbers, and it only warns.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        The information (precision) matrix, symmetric, with both triangles. It is copied.
    h : array_like, shape (n,), optional
        The potential vector, h = J @ mean. The default is zero.
    mean : array_like, shape (n,), optional
        Instead of h.
    labels : sequence of n distinct hashables, optional
        The default is 0 to n − 1, also for a DataFrame. To keep its names, pass its index.
    solver : str or sparsegmrf.solvers.Solver
        "auto" is our exact solver, which goes dense for up to 64 nodes. "cholesky" never does.
    null_space : sparse matrix or array_like, shape (n, k), optional
        Any basis of a singular J's null space. With it the prior is normalised by its rank and its
        pseudo-determinant, so that `logpdf`, `logdet` and a posterior's `log_evidence` are defined.
    logdet : float, optional
        ln det J, or with `null_space` the logarithm of the pseudo-determinant. It is taken on trust. Then densities
        and evidence need no factor of a prior that is too ill-conditioned for one, provided that h is zero or `mean`
        is given. `constrain` changes the determinant, so its result computes its own.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> field = sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], [1, 0, 1], labels=["a", "b", "c"])
    >>> field.mean(), field.var()
    (array([1., 1., 1.]), array([0.75, 1.  , 0.75]))
    >>> field.observe([3.0], at=["b"], noise_variance=1.0).mean()
    array([1.5, 2. , 1.5])
    """

    def __init__(
        self,
        J: Any,
        h: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        labels: Iterable[Hashable] | None = None,
        solver: str | Solver = "auto",
        null_space: Any = None,
        logdet: float | None = None,
    ) -> None:
        matrix, names = _labelled(J, "J", labels)
        precision = Precision(matrix, names, as_solver(solver)._with_positions(names.positions))
        basis = as_basis(null_space, matrix.n)
        names.require_order(null_space, "null_space", beside={"J": J})
        normalisation = Normalisation(precision, basis, stated_determinant(logdet, matrix.n, basis))
        if mean is None:
            self._start(precision, names.vector(0.0 if h is None else h, "h", beside={"J": J}), None, normalisation)
        elif h is None:
            centre = names.vector(mean, "mean", beside={"J": J})
            self._start(precision, matrix.csr() @ centre, centre, normalisation)
        else:
            raise InvalidInputError("Give either h or mean, not both.")
        normalisation.null_space()

    def _start(
        self, precision: Precision, h: Floats, centre: Floats | None, normalisation: Normalisation | None
    ) -> None:
        """`centre` is the mode, where that is known without a solve."""
        require(np.isfinite(h), h, "h", "finite")
        self._precision, self._h, self._centre, self._mode = precision, h, centre, Once(centre)
        self._normalisation = normalisation or Normalisation(precision)
        # A posterior's prior and what it has been told since.
        self._origin: tuple[GMRF, History] | None = None
        # The posteriors whose evidence a marginal inherits, each with the positions that were kept of it. They are
        # not nested, so that a long chain pickles.
        self._joints: tuple[tuple[GMRF, Integers], ...] = ()

    @classmethod
    def _of(
        cls, precision: Precision, h: Floats, centre: Floats | None = None, normalisation: Normalisation | None = None
    ) -> "GMRF":
        field = cls.__new__(cls)
        field._start(precision, h, centre, normalisation)
        return field

    @classmethod
    def from_moments(
        cls,
        mean: ArrayLike,
        covariance: ArrayLike,
        *,
        labels: Iterable[Hashable] | None = None,
        solver: str | Solver = "auto",
    ) -> "GMRF":
        """The field N(mean, covariance), for a small dense covariance. It costs O(n³).

        Entries of J at the level of rounding are dropped, so that its zeros show the Markov structure,
        unless the covariance is so ill-conditioned that dropping them would change it.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> field = sg.GMRF.from_moments([1, -3, 4], [[4, 2, -2], [2, 5, -5], [-2, -5, 8]])
        >>> field.precision.nnz
        7
        """
        matrix, names = _labelled(covariance, "covariance", labels)
        centre = None if mean is None else names.vector(mean, "mean", beside={"covariance": covariance})
        require_memory(128 * matrix.n**2, f"Inverting a dense covariance of {matrix.n:,} nodes")
        return cls(invert_covariance(matrix, names), mean=centre, labels=names, solver=solver)

    @classmethod
    def from_local_rows(
        cls,
        J_rows: Any,
        h_rows: ArrayLike | None = None,
        *,
        comm: Any = None,
        start: int | None = None,
        solver: str | Solver = "petsc",
    ) -> "GMRF":
        """A field whose rows are spread over MPI ranks, none of which holds all of J. It needs the extra `petsc`.

        Every rank must make every call. Arguments, results, `labels` and `precision` are the rank's own rows, and
        `gather` collects results. An error on one rank is raised on all, and an uncaught one ends them all.

        Parameters
        ----------
        J_rows : sparse matrix, shape (m, n)
            This rank's rows, with all n columns. They follow those of the rank before.
        h_rows : array_like, shape (m,), optional
        comm : mpi4py communicator, optional
            The default is all the ranks.
        start : int, optional
            The number of the first row, which is then checked.
        solver : "petsc" or sparsegmrf.solvers.Petsc
        """
        J, method = spread_rows(J_rows, communicator(comm), start, solver)
        return _OnRanks.__new__(_OnRanks)._spread(J, method, 0.0 if h_rows is None else h_rows)

    def __repr__(self) -> str:
        count = self.n - self._precision.dimension
        constraints = f", {count} constraint{'s' * (count > 1)}" if count else ""
        return f"GMRF({self.n} nodes, {len(self._precision.matrix.data)} entries in J{constraints})"

    @property
    def n(self) -> int:
        """The number of nodes."""
        return len(self._h)

    @property
    def precision(self) -> sp.csr_array:
        """J, in canonical form, over read-only arrays."""
        return self._precision.matrix.csr()

    @property
    def potential(self) -> Floats:
        """h, which without constraints is J @ mean."""
        return read_only(self._h)

    @property
    def labels(self) -> Labels:
        """The nodes' labels, in node order: an immutable sequence, whose `index` gives a label's position."""
        return self._precision.labels

    def mean(self) -> Floats:
        """J⁻¹h, shape (n,). It costs the factorisation and one solve."""
        self._precision.factor()
        return read_only(self._mode.get(lambda: self._precision.mode(self._h)))

    def var(self) -> Floats:
        """The exact marginal variances, shape (n,). They cost about two factorisations."""
        return read_only(self._precision.variances())

    def std(self) -> Floats:
        """The square roots of `var`."""
        return np.sqrt(self.var())

    def cov(self, nodes: Any = None) -> Floats:
        """The dense covariance of k nodes, in the order given; by default of all. It costs at most k solves."""
        at = np.arange(self.n) if nodes is None else self.labels.positions(nodes, "nodes")
        require_memory(16 * len(at) ** 2, f"The covariance of {len(at):,} nodes", "Ask for fewer, or use var().")
        if (result := self._precision.factor()._large_block(at)) is not None:
            return result
        result = np.empty((len(at), len(at)))
        for batch in batches(len(at), self.n):
            result[:, batch] = 0.5 * self._precision.covariance_columns(at[batch])[at]
        return result + result.T

    def linear_var(self, A: Any) -> Floats:
        """The variances of Ax, diag(A Σ Aᵀ), for A of shape (m, n) with its columns in node order.

        With a factor, rows on a few neighbouring nodes share one selected inverse. Any other row costs at most half a
        solve, and many short ones share half a solve for each level of the elimination tree: about 100 in all on a
        time series, and 3√n on a square lattice. An iterative solver takes a solve for each row.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).linear_var([[1, 0, 1]])
        array([2.])
        """
        return self._precision.linear_variances(self._matrix(A))

    def logdet(self) -> float:
        """ln det J. For a prior with a `null_space`, the logarithm of the pseudo-determinant.

        Under constraints it is that of ZᵀJZ, for an orthonormal basis Z of their subspace.
        """
        return self._measure().logdet

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at x of shape (n,), as a float, or at each row of x of shape (k, n).

        That is ½ (logdet − rank · ln 2π − (x − mean)ᵀ J (x − mean)), where the rank is n less the
        constraints and the directions that stay flat. Off the constraints' subspace it is −inf.
        """
        points = self._rows(x, "x")
        require(np.isfinite(points), points, "x", "finite")
        result = self._log_density(points)
        if subspace := self._precision.subspace:
            result = np.where(subspace.contains(np.atleast_2d(points), self._precision.spread()), result, -np.inf)
        return result.item() if points.ndim == 1 else result

    def entropy(self) -> float:
        """½ (rank · ln 2πe − logdet), in nats, where the rank is n less the constraints."""
        rank = self._precision.dimension
        is_known = self._normalisation.known and self._normalisation.measure().rank == rank
        logdet = self.logdet() if is_known else self._precision.logdet()
        return 0.5 * (rank * (1 + LOG_TWO_PI) - logdet)

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Draws as rows, shape (size, n), or one of shape (n,).

        With a factor they are exact, and each costs half a solve. An iterative solver gives them to its tolerance.
        """
        count, generator = 1 if size is None else as_count(size, "size"), as_generator(rng)
        require_memory(8 * count * self.n, f"A sample of {count:,} draws")
        mean, factor = self.mean(), self._precision.factor()
        draws = generator.standard_normal((count, self.n))
        extra = factor._extra_noise
        with self._precision.labelling():
            for batch in noise_batches(count, extra) if extra > self.n // 2 else batches(count, self.n):
                noise = draws[batch]
                if extra:
                    noise = np.hstack([noise, generator.standard_normal((len(noise), extra))])
                np.add(factor.color(noise.T).T, mean, out=draws[batch])
        return draws[0] if size is None else draws

    def estimate_var(self, samples: int = 100, rng: Seed = None) -> Estimate:
        """Monte Carlo estimates of the variances, with their standard errors, for a solver without exact ones.

        Only the part of a variance that comes from the node's neighbours is sampled, so without constraints the
        relative error is below √(2 / samples). Each sample costs one solve.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> estimate = sg.GMRF([[2, -1], [-1, 2]], solver="cg").estimate_var(samples=1000, rng=0)
        >>> abs(estimate.value - 2 / 3) < 3 * estimate.standard_error
        array([ True,  True])
        """
        return self._precision.estimate(estimate_variances, samples, rng)

    def estimate_logdet(self, samples: int = 100, rng: Seed = None) -> Estimate:
        """A Monte Carlo estimate of `logdet`, with its standard error, by stochastic Lanczos quadrature.

        Each sample costs about half the products with J that conjugate gradients need without multigrid.
        """
        return self._normalisation.estimate_logdet(samples, rng)

    def gather(self, x: ArrayLike, root: int | None = None) -> Any:
        """Collect the ranks' rows of x, of shape (m,) or (k, m), on every rank. With `root`, the others get None.

        For a field that isn't distributed it is a copy, so that one script serves both.
        """
        return self._rows(x, "x").copy()

    def to_frame(self) -> "pd.DataFrame":
        """The columns mean and std, indexed by label."""
        import pandas as pd  # it takes longer to load than all the rest

        index = pd.Index(np.asarray(self.labels), tupleize_cols=False)
        return pd.DataFrame({"mean": self.mean(), "std": self.std()}, index=index, copy=True)

    def observe(self, y: ArrayLike, at: Any = None, *, A: Any = None, noise_variance: ArrayLike) -> "GMRF":
        """The posterior given y = x[at] + noise, or y = Ax + noise, or with neither y = x + noise.

        It has J + AᵀA / noise_variance, and shares this field's analysis if that adds no edge.

        Parameters
        ----------
        y : array_like, shape (m,)
            NaN, or a masked entry, is a missing value.
        at : sequence of m labels, or a mask
            A node may be observed more than once.
        A : sparse matrix or array_like, shape (m, n)
        noise_variance : float or array_like, shape (m,)
            Of the independent Gaussian noise. For values without noise, use `condition`.
        """
        if A is None:
            nodes = np.arange(self.n) if at is None else self.labels.positions(at, "at")
            rows = sp.csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), self.n))
        elif at is None:
            rows = self._matrix(A)
        else:
            raise InvalidInputError("Give either at or A, not both.")

        def owner(k: int) -> str:
            return f"node {self.labels.name(nodes[k])}" if A is None else f"row {k} of A"

        def vector(given: ArrayLike, name: str, **earlier: Any) -> Floats:
            if A is None:
                return self.labels.vector(given, name, nodes, missing=True, beside={"at": at} | earlier)
            checked = as_vector(given, rows.shape[0], name, owner, missing=True)
            require_same_rows(given, name, {"A": A} | earlier)
            if name == "y" and index_of(A) is None and (np.diff(rows.indptr) == 1).all():
                # A projector picks nodes as `at` does, but it has lost the index that would show y to be its column.
                self.labels.require_order(given, name, rows.indices, only_warn=True)
            return checked

        values = vector(y, "y")
        variance = vector(noise_variance, "noise_variance", y=y)
        seen = ~np.isnan(values)
        rule = "positive (for values without noise, use condition)"
        # Any less, and 1 / variance or y / variance overflows.
        least = np.finfo(float).tiny * np.maximum(np.abs(values), 1.0)
        require((variance >= least) | ~seen, variance, "noise_variance", rule, owner)
        if not seen.any():
            return self
        data = Observations.gaussian(rows[seen], values[seen], variance[seen])
        matrix = self._precision.matrix.plus(weighted_gram(data.A, data.weight))
        return self._observed(data, self._precision.with_matrix(matrix))

    def condition(self, nodes: Any, values: ArrayLike) -> "GMRF":
        """The field over the other nodes, which keep their labels, given x[nodes] = values exactly.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> post = sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).condition([0, 2], [1.0, 2.0])
        >>> post.labels, post.expand(post.mean())
        ([1], array([1. , 1.5, 2. ]))
        """
        fixed = self.labels.positions(nodes, "nodes", distinct=True)
        given = self.labels.vector(values, "values", fixed, beside={"nodes": nodes})
        if not len(fixed):
            return self
        known, is_free = np.zeros(self.n), np.ones(self.n, bool)
        known[fixed], is_free[fixed] = given, False
        free = np.flatnonzero(is_free)
        precision = self._precision.on_nodes(self._precision.matrix.principal(free), free)
        precision = precision.within(restricted(self._precision, is_free, known))
        if (terms := self._precision.terms) is not None:
            precision.knowing(terms[:, free])
        posterior = self._of(precision, (self._h - self.precision @ known)[free])
        prior, history = self._story()
        posterior._origin = prior, history.conditioned(fixed, given, free)
        return posterior

    def constrain(self, A: Any, e: ArrayLike = 0) -> "GMRF":
        """The field given Ax = e exactly, for A of shape (k, n) or (n,), with its columns in node order.

        J may be singular along directions that the constraints remove. Redundant rows change nothing, and
        contradictory ones raise. Constraints belong to the prior, whatever the order of the calls: `log_evidence`
        is the density of the data given them. They cost up to two solves for each constraint of the connected
        part that has the most.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]).constrain([1, 1, 1]).var() * 9
        array([5., 2., 5.])
        """
        given = A if sp.issparse(A) else as_floats(A, "A")
        rows = as_finite_csr(given.reshape(1, -1) if given.ndim == 1 else given, "A", self.n)
        values = as_vector(e, rows.shape[0], "e", lambda k: f"row {k} of A")
        self.labels.require_order(A, "A", axis=-1)
        require_same_rows(e, "e", {"A": A})
        if not rows.shape[0]:
            return self
        result, rows = self._constrained(rows, values)
        joints = []
        for joint, kept in reversed(self._story()[0]._joints):
            joint, rows = joint._constrained(lifted(rows, kept, joint.n), values)
            joints.append((joint, kept))
        result._story()[0]._joints = tuple(reversed(joints))
        return result

    def expand(self, x: ArrayLike, fill: float | None = None) -> Floats:
        """Put x, of shape (n,) or (k, n), back on the nodes that the field had before any `condition`.

        The conditioned nodes get their given values, or `fill`: use 0 for variances.
        """
        if fill is not None and as_floats(fill, "fill").ndim:
            raise InvalidInputError("fill must be one number.")
        return self._story()[1].expand(self._rows(x, "x"), fill)

    def log_evidence(self) -> float:
        """The log density, under the prior, of all that was observed or conditioned on. A prior's is 0.

        A singular prior needs its `null_space`. Unless the prior was given its `logdet`, it costs a factorisation of
        the prior, which its other posteriors share.
        """
        return sum((field._evidence_since_prior() for field, _ in self._posteriors()), 0.0)

    def marginal(self, nodes: Any) -> "GMRF":
        """The field over these nodes, in the order given, with the others integrated out.

        Kept nodes that border on one connected piece of the others all become neighbours. It costs this
        field's mean, a factorisation of the others, and a solve for each node of the longest such border. The
        result keeps this field's log evidence. A constraint on a dropped node makes neighbours of all the kept
        nodes that are connected with it.
        """
        kept = self.labels.positions(nodes, "nodes", distinct=True)
        mean = self.mean()[kept]
        precision = marginal_precision(self._precision, kept, mean)
        field = self._of(precision, precision.matrix.csr() @ mean, mean)
        if posteriors := self._posteriors():
            last, positions = posteriors[-1]
            field._joints = *posteriors[:-1], (last, positions[kept])
        return field

    def with_potential(self, h: ArrayLike) -> "GMRF":
        """A new prior, with log evidence 0, that has this h and shares this field's J, constraints and factor."""
        return self._of(self._precision, self.labels.vector(h, "h"), None, self._normalisation)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the field to exactly this path, as a versioned .npz that `sparsegmrf.load` reads.

        The file keeps the labels, the constraints, the null space, the prior, the observations and the solver's
        settings, but no factor. Labels must be integers, finite floats, text, or tuples of those. An existing file
        is replaced only once the new one is whole.
        """
        prior, links = self._story()[0], []
        for field, kept in (*prior._joints, (self, None)):
            prior, history = field._story()
            links.append(Link(prior._part(), (field._part(), history) if field._origin else None, kept))
        write_links(path, links)

    def _part(self) -> Part:
        return Part(self._precision, self._h, self._centre, self._normalisation)

    def _story(self) -> tuple["GMRF", History]:
        return self._origin or (self, History.empty(self.n))

    def _posteriors(self) -> tuple[tuple["GMRF", Integers], ...]:
        """The fields whose evidence adds up to this one's, oldest first, as in `_joints`."""
        return (*self._origin[0]._joints, (self, np.arange(self.n))) if self._origin else self._joints

    def _observed(self, data: Observations, precision: Precision, centre: Floats | None = None) -> "GMRF":
        if precision.solver._perturbs and (data.weight >= 0).all():
            precision.knowing(self._precision.terms, sp.diags_array(np.sqrt(data.weight)) @ data.A)
        posterior, (prior, history) = self._of(precision, self._h + data.potential(), centre), self._story()
        posterior._origin = prior, history.observed(data)
        return posterior

    def _constrained(self, A: sp.csr_array, e: Floats) -> tuple["GMRF", sp.csr_array]:
        """This field and its prior under more constraints, and A over the prior's nodes."""
        precision = constrained(self._precision, A, e)
        field = self._of(precision, self._h, None, self._normalisation.constrained(precision))
        if self._origin:
            prior, history = self._origin
            prior, A = prior._constrained(lifted(A, history.free, prior.n), e)
            field._origin = prior, history
        return field, A

    def _log_density(self, points: Floats) -> Floats:
        logdet, rank = self._measure()
        with self._advising("The density needs the mean as well as ln det J: give mean= in place of h to sg.GMRF."):
            mode = self._mode.get(lambda: self._normalisation.mode(self._h))
        return 0.5 * (logdet - rank * LOG_TWO_PI - self._normalisation.energy((points - mode).T))

    def _measure(self) -> PseudoDeterminant:
        advice = "Or, to normalise an improper prior, give a whole basis as null_space=."
        remedy = MORE_OBSERVATIONS
        if not self._origin and not self._precision.subspace:
            remedy = "If J is only ill-conditioned, give ln det J as logdet= to sg.GMRF or Potentials.build."
            advice = f"{advice} {remedy}"
        with self._advising(advice), collect_accuracy_warnings() as errors:
            measure = self._normalisation.measure()
        warn_if_inaccurate(max(errors, default=0.0), remedy)
        return measure

    @contextmanager
    def _advising(self, advice: str) -> Iterator[None]:
        """Say how a prior that can't be factored may still be normalised."""
        try:
            yield
        except NotPositiveDefiniteError as error:
            if error.kind == "semidefinite" and not self._origin:
                error.args = (f"{error} {advice}",)
            raise

    def _evidence_since_prior(self) -> float:
        # Bayes' rule holds at any x. At the posterior mean no large terms cancel.
        prior, history = self._story()
        x = history.expand(self.mean())
        try:
            total = float(prior._log_density(x))
        except NotPositiveDefiniteError as error:
            error.args = (f"The evidence needs the prior's density. {error}",)
            raise
        total += sum(observations.log_likelihood(x) for observations in history.observations)
        if self.n < prior.n and (whole := prior._precision.subspace) and (part := self._precision.subspace):
            total -= whole.log_stretch(history.free, part)
        return total - 0.5 * (self.logdet() - self._precision.dimension * LOG_TWO_PI)

    def _rows(self, x: ArrayLike, name: str) -> Floats:
        array = as_floats(x, name)
        if array.ndim not in (1, 2) or array.shape[-1] != self.n:
            raise InvalidInputError(f"{name} must have shape ({self.n},) or (k, {self.n}), not {array.shape}.")
        self.labels.require_order(x, name, axis=-1)
        return array

    def _matrix(self, A: Any) -> sp.csr_array:
        rows = as_finite_csr(A, "A", self.n)
        self.labels.require_order(A, "A", axis=-1)
        return rows


class _OnRanks(Distributed, GMRF):
    """What `from_local_rows` returns."""


def load(path: str | PathLike[str], *, solver: str | Solver | None = None) -> GMRF:
    """Read a field that `GMRF.save` wrote. Nothing in the file is unpickled or run.

    By default the field has the solver that it was saved with. One of your own must be given again as `solver`.

    Examples
    --------
    >>> import os, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sg.GMRF([[4.0]], [8.0], labels=["a"]).save(path := os.path.join(folder, "field.npz"))
    ...     sg.load(path).mean()
    array([2.])
    """
    joints: list[tuple[GMRF, Integers]] = []
    for link in read_links(path, solver):
        field = prior = GMRF._of(*link.prior)
        if link.kept is None:
            prior._joints = tuple(joints)
        if link.posterior:
            field = GMRF._of(*link.posterior[0])
            field._origin = prior, link.posterior[1]
        if link.kept is not None:
            joints.append((field, link.kept))
    return field


def _labelled(matrix: Any, name: str, labels: Iterable[Hashable] | None) -> tuple[Symmetric, Labels]:
    names = optional_labels(labels)
    checked = checked_symmetric(matrix, name, lambda i: names.name(i) if names and i < len(names) else str(i))
    return checked, labels_of_matrix(matrix, checked.n, name, names, "pass labels={}")

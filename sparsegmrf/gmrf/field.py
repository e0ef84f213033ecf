"""The distribution class `GMRF`, and `load`, which reads a saved one."""

from collections.abc import Hashable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, Seed, as_count, as_floats, as_generator, as_vector, read_only, require
from .._base.indexes import require_same_rows
from .._base.labels import Labels, Nodes, labels_of_matrix, optional_labels
from .._base.matrix import MatrixLike, Symmetric, as_finite_csr
from .._native.symmetry import checked_symmetric
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..solvers.choice import as_solver
from ..solvers.interface import Solver, batches, noise_batches
from ..solvers.iterative.estimates import Estimate, estimate_variances
from .distributed import Distributed, communicator, spread_rows
from .groups import as_groups, group_covariances, node_covariances, split_by_node, with_sizes
from .history import History
from .information_form import InformationForm
from .low_rank import updated
from .moments import invert_covariance
from .noise import with_noise
from .normalisation import Normalisation, stated_determinant
from .null_space import as_basis
from .observations import LOG_TWO_PI, Observations, Values, as_projector
from .precision import Precision
from .storage import read_history, write_history

if TYPE_CHECKING:
    import pandas as pd
    from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]
    from petsc4py import PETSc  # type: ignore[import-not-found, import-untyped, unused-ignore]

__all__ = ["GMRF", "load"]


class GMRF:
    """The Gaussian Markov random field p(x) ∝ exp(−½ xᵀJx + hᵀx).

    A field is immutable. It factors J once, at the first query that needs it, so a singular J may be held
    and observed. Results are float64 arrays in node order, and those that the field keeps are read-only.

    Several nodes are given as a list, range, array or index of labels, or as a boolean mask. An integer is always a
    label, and a bare one is one node. A date finds its node whatever its type or unit.

    Arguments are read by position, so a Series or a DataFrame that lists the nodes in another order is refused. If
    the labels are 0 to n − 1, its index may hold row numbers, and it only warns. Arguments that share their rows, such
    as y and A, are checked against each other in the same way. If an index means nothing, pass `to_numpy()`.
    An index of mostly nodes, but not those that the values go to, draws a warning. So does a y in another order than
    the nodes that a sparse A's rows pick.

    A field from `Potentials` with `size` has vector nodes. Its n scalars are their entries, labelled (node, k).
    Wherever nodes are asked for, a node's name stands for all its entries, and their values may have a row for each.
    A mask may have a value for each node or for each entry. A node that loses entries to `condition` or `marginal` is
    smaller from then on, and its other entries keep their labels.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        The information (precision) matrix, symmetric, with both triangles. It is copied. Jᵢⱼ and Jⱼᵢ may differ by
        1e-10 · √(JᵢᵢJⱼⱼ), or by 4e-6 of that root in float32, and their mean is used. A DataFrame's columns are put in
        the order of its rows, if they hold the same names.
    h : array_like, shape (n,), optional
        The potential vector, h = J @ mean. The default is zero.
    mean : array_like, shape (n,), optional
        The mean, which may be given instead of h.
    labels : sequence of n distinct hashables, optional
        The nodes' names. The default is 0 to n − 1, also for a DataFrame. To keep its names, pass its index.
        The `labels` of a field with vector nodes give this one the same vector nodes.
    solver : str or sparsegmrf.solvers.Solver, default "auto"
        "auto" is our exact solver, which goes dense for up to 320 nodes. "cholesky" never does. The other names are
        "cholmod", "cg", "petsc" and "gabp".
    null_space : sparse matrix or array_like, shape (n, k), optional
        Any basis of a singular J's null space. With it the prior is normalised by its rank and its
        pseudo-determinant, so that `logpdf`, `logdet` and a posterior's `log_evidence` are defined.
    logdet : float, optional
        The value of ln det J, or with `null_space` the logarithm of the pseudo-determinant. It is taken on trust.
        Then densities and evidence need no factor of a prior that is too ill-conditioned for one, provided that h is
        zero or `mean` is given. `save` and `with_potential` keep it. `constrain` changes the determinant, so its result
        computes its own.

    Raises
    ------
    InvalidInputError
        If J is not square, finite and symmetric, or another argument doesn't fit it. Whether J is definite shows
        only at the first query, which raises `NotPositiveDefiniteError` if it isn't.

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
        J: MatrixLike,
        h: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        labels: Iterable[Hashable] | None = None,
        solver: str | Solver = "auto",
        null_space: MatrixLike | None = None,
        logdet: float | None = None,
    ) -> None:
        matrix, names = _labelled(J, "J", labels)
        precision = Precision(matrix, names, with_sizes(as_solver(solver)._with_positions(names.positions), names))
        basis = as_basis(null_space, matrix.n)
        names.require_order(null_space, "null_space", beside={"J": J})
        normalisation = Normalisation(precision, basis, stated_determinant(logdet, matrix.n, basis))
        if mean is None:
            mode = None
            potential = names.vector(0.0 if h is None else h, "h", beside={"J": J})
        elif h is None:
            mode = names.vector(mean, "mean", beside={"J": J})
            potential = matrix.csr() @ mode
        else:
            raise InvalidInputError("Give either h or mean, not both.")
        self._start(History.of_prior(InformationForm(precision, potential, mode, normalisation)))
        # This checks the basis against J, so that a wrong one is refused at once.
        normalisation.null_space()

    def _start(self, history: History) -> None:
        self._history = history
        # The field itself is the last posterior in its history.
        self._form = history.last.posterior
        self._precision = self._form.precision
        self._h = self._form.h

    @classmethod
    def _from_history(cls, history: History) -> "GMRF":
        field = cls.__new__(cls)
        field._start(history)
        return field

    @classmethod
    def _of(
        cls, precision: Precision, h: Floats, mode: Floats | None = None, normalisation: Normalisation | None = None
    ) -> "GMRF":
        """A prior from parts that are already checked. `mode` is given where it is known without a solve."""
        return cls._from_history(History.of_prior(InformationForm(precision, h, mode, normalisation)))

    @classmethod
    def from_moments(
        cls,
        mean: ArrayLike,
        covariance: ArrayLike,
        *,
        labels: Iterable[Hashable] | None = None,
        solver: str | Solver = "auto",
    ) -> "GMRF":
        """The field N(mean, covariance), for a small dense covariance.

        Entries of J at the level of rounding are dropped, so that its zeros show the Markov structure,
        unless the covariance is so ill-conditioned that dropping them would change it. It costs O(n³).

        Parameters
        ----------
        mean : array_like, shape (n,)
            The mean of each node.
        covariance : array_like, shape (n, n)
            The covariance Σ, which must be symmetric and positive definite.
        labels : sequence of n distinct hashables, optional
            The nodes' names. The default is 0 to n − 1.
        solver : str or sparsegmrf.solvers.Solver, default "auto"
            The solver, as for `GMRF`.

        Returns
        -------
        GMRF
            The field with J = Σ⁻¹.

        Raises
        ------
        NotPositiveDefiniteError
            If some combination of the nodes has no variance, or a negative one.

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
        J_rows: MatrixLike,
        h_rows: ArrayLike | None = None,
        *,
        comm: "MPI.Intracomm | PETSc.Comm | None" = None,
        start: int | None = None,
        solver: str | Solver = "petsc",
    ) -> "GMRF":
        """A field whose rows are spread over MPI ranks, none of which holds all of J.

        It needs the extra `petsc`. Every rank must make every call. Arguments, results, `labels` and `precision` are
        the rank's own rows, and `gather` collects results. An error on one rank is raised on all, and an uncaught one
        ends them all.

        Parameters
        ----------
        J_rows : sparse matrix, shape (m, n)
            This rank's rows, with all n columns. They follow those of the rank before.
        h_rows : array_like, shape (m,), optional
            This rank's entries of h. The default is zero.
        comm : mpi4py or PETSc communicator, optional
            The ranks that share the field. The default is all of them.
        start : int, optional
            The number of this rank's first row, which is then checked.
        solver : "petsc" or sparsegmrf.solvers.Petsc, default "petsc"
            The solver, with its settings.

        Returns
        -------
        GMRF
            The distributed field. Queries that need all of J in one process raise `UnsupportedQueryError`.
        """
        J, method = spread_rows(J_rows, communicator(comm), start, solver)
        return _OnRanks.__new__(_OnRanks)._spread(J, method, 0.0 if h_rows is None else h_rows)

    def __repr__(self) -> str:
        count = self.n - self._precision.dimension
        noun = "constraint" if count == 1 else "constraints"
        constraints = f", {count} {noun}" if count else ""
        return f"GMRF({self.labels.summary()}, {len(self._precision.matrix.data)} entries in J{constraints})"

    @property
    def n(self) -> int:
        """The number of nodes, or for vector nodes the number of all their entries."""
        return len(self._h)

    @property
    def precision(self) -> sp.csr_array:
        """The information matrix J, as a canonical CSR array over read-only arrays."""
        return self._precision.matrix.csr()

    @property
    def potential(self) -> Floats:
        """The potential vector h, of shape (n,), which without constraints is J @ mean."""
        return read_only(self._h)

    @property
    def labels(self) -> Labels:
        """The nodes' labels in node order, as an immutable sequence whose `index` gives a label's position."""
        return self._precision.labels

    @property
    def nodes(self) -> Labels:
        """The vector nodes' names, in the order of `by_node` and `cov_blocks`. For scalar nodes they are `labels`."""
        return self.labels.node_names

    @property
    def sizes(self) -> Integers:
        """The number of entries that each of `nodes` has in this field, which for scalar nodes is 1."""
        return read_only(self.labels.node_sizes)

    def mean(self) -> Floats:
        """The mean, μ = J⁻¹h.

        It costs the factorisation and one solve, and the field keeps it.

        Returns
        -------
        ndarray, shape (n,)
            The mean of each node, read-only.

        Raises
        ------
        NotPositiveDefiniteError
            If J is singular or indefinite.
        """
        return read_only(self._form.mean())

    def var(self) -> Floats:
        """The exact marginal variances, which are the diagonal of Σ = J⁻¹.

        They come from the selected inverse, which costs about two factorisations, and the field keeps them.

        Returns
        -------
        ndarray, shape (n,)
            The variance of each node, read-only.

        Raises
        ------
        NotPositiveDefiniteError
            If J is singular or indefinite.
        UnsupportedQueryError
            If the solver has no exact variances. `estimate_var` estimates them.
        """
        return read_only(self._precision.variances())

    def std(self) -> Floats:
        """The marginal standard deviations, which are the square roots of `var`.

        Returns
        -------
        ndarray, shape (n,)
            The standard deviation of each node.
        """
        return np.sqrt(self.var())

    def cov(self, nodes: Nodes | None = None) -> Floats:
        """The dense covariance of some nodes, which is a block of Σ = J⁻¹.

        It costs at most one solve for each node.

        Parameters
        ----------
        nodes : sequence of k labels, or a mask, optional
            The nodes, in the order wanted. The default is all of them.

        Returns
        -------
        ndarray, shape (k, k)
            Their covariance matrix. A vector node has a row and a column for each of its entries.

        Raises
        ------
        TooLargeError
            If the block can't fit in memory.
        """
        at = np.arange(self.n) if nodes is None else self.labels.positions(nodes, "nodes")
        require_memory(16 * len(at) ** 2, f"The covariance of {len(at):,} nodes", "Ask for fewer, or use var().")
        if (result := self._precision.factor()._large_block(at)) is not None:
            return result
        result = np.empty((len(at), len(at)))
        for batch in batches(len(at), self.n):
            result[:, batch] = 0.5 * self._precision.covariance_columns(at[batch])[at]
        return result + result.T

    def cov_blocks(self, groups: Iterable[Nodes | Hashable] | None = None) -> Any:
        """The covariance of each vector node, or of each of some groups of nodes. These are blocks of Σ = J⁻¹.

        They are exact for any groups. Where J joins each group's nodes, all come from one selected inverse, at about
        the cost of `var`. Other groups cost one more factorisation, of J on a pattern that holds them, or a solve for
        each of their entries if that is cheaper. An iterative solver takes those solves, to its tolerance.

        Parameters
        ----------
        groups : array_like of labels, shape (m, k), or a list of m lists of labels, optional
            The nodes of each group, in the order wanted. Groups may overlap. A tuple is read as a group, and any other
            bare label as a group of one, so write one entry as ``[(node, k)]``. By default each of `nodes` is a group.

        Returns
        -------
        ndarray of shape (m, d, d), or a list of m arrays
            The covariance of each group's d entries. It is a list if their number differs between the groups.

        Raises
        ------
        UnsupportedQueryError
            If no groups are given, and the solver has no exact variances.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> walk = sg.Potentials(3, size=2).add_nodes([0], 1.0).add_differences([1, 2], [0, 1], [[2, 1], [1, 1]])
        >>> field = walk.build()
        >>> field.cov_blocks()[2]
        array([[ 3., -2.],
               [-2.,  5.]])
        >>> field.cov_blocks([[0, 1], [0, 2]]).shape
        (2, 4, 4)
        """
        if groups is None:
            return node_covariances(self._precision)
        return group_covariances(self._precision, as_groups(self.labels, groups))

    def by_node(self, x: ArrayLike) -> Any:
        """Split values on the entries, such as the mean or some draws, among the vector nodes.

        Parameters
        ----------
        x : array_like, shape (n,) or (k, n)
            One vector, or one in each row.

        Returns
        -------
        ndarray of shape (m, d) or (k, m, d), or a list of m arrays
            A copy with the d entries of each of the m `nodes`. If their sizes differ, it is a list of arrays of shape
            (d,) or (k, d).

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> field = sg.Potentials(["pose", "landmark"], size=[3, 2]).build()
        >>> field.by_node([1, 2, 3, 4, 5])
        [array([1., 2., 3.]), array([4., 5.])]
        """
        return split_by_node(self._precision.labels, self._rows(x, "x"))

    def linear_var(self, A: MatrixLike) -> Floats:
        """The variances of the linear combinations Ax, which are diag(A Σ Aᵀ).

        With a factor, rows on a few neighbouring nodes share one selected inverse. Any other row costs at most half a
        solve, and many short ones share half a solve for each level of the elimination tree: about 100 in all on a
        time series, and 3√n on a square lattice. An iterative solver takes a solve for each row.

        Parameters
        ----------
        A : sparse matrix or array_like, shape (m, n)
            One combination in each row, with its columns in node order. For a projector to new points, the result is
            the kriging variance there.

        Returns
        -------
        ndarray, shape (m,)
            The variance of each combination.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).linear_var([[1, 0, 1]])
        array([2.])
        """
        return self._precision.linear_variances(as_projector(self.labels, A))

    def logdet(self) -> float:
        """The log determinant, ln det J.

        For a prior with a `null_space`, it is the logarithm of the pseudo-determinant. Under constraints it is that of
        ZᵀJZ, for an orthonormal basis Z of their subspace. It costs the factorisation, unless the value was given.

        Returns
        -------
        float
            The natural logarithm of the determinant.
        """
        return self._form.logdet_and_rank().logdet

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at one point or at several.

        That is ½ (logdet − rank · ln 2π − (x − mean)ᵀ J (x − mean)), where the rank is n less the constraints and
        the directions that stay flat. Off the constraints' subspace it is −inf. Each point costs one pass over J.

        Parameters
        ----------
        x : array_like, shape (n,) or (k, n)
            One point, or one point in each row.

        Returns
        -------
        float, or ndarray of shape (k,)
            The log density of each point.
        """
        points = self._rows(x, "x")
        require(np.isfinite(points), points, "x", "finite")
        result = self._form.log_density(points)
        if subspace := self._precision.subspace:
            result = np.where(
                subspace.contains(np.atleast_2d(points), self._precision.conditional_std()), result, -np.inf
            )
        return result.item() if points.ndim == 1 else result

    def entropy(self) -> float:
        """The differential entropy, ½ (rank · ln 2πe − logdet), where the rank is n less the constraints.

        Returns
        -------
        float
            The entropy in nats.
        """
        rank = self._precision.dimension
        normalisation = self._form.normalisation
        is_known = normalisation.known and normalisation.logdet_and_rank().rank == rank
        logdet = self.logdet() if is_known else self._precision.logdet()
        return 0.5 * (rank * (1 + LOG_TWO_PI) - logdet)

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Draw from the field.

        With a factor the draws are exact, and each costs half a solve. An iterative solver gives them to its tolerance.

        Parameters
        ----------
        size : int, optional
            The number of draws. By default there is one, as a vector.
        rng : int or numpy.random.Generator, optional
            A seed, or the source of random numbers.

        Returns
        -------
        ndarray, shape (size, n) or (n,)
            One draw in each row.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[2, -1], [-1, 2]]).sample(5, rng=0).shape
        (5, 2)
        """
        count = 1 if size is None else as_count(size, "size")
        generator = as_generator(rng)
        require_memory(8 * count * self.n, f"A sample of {count:,} draws")
        mean = self.mean()
        factor = self._precision.factor()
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
        """Monte Carlo estimates of the variances, for a solver without exact ones.

        Only the part of a variance that comes from the node's neighbours is sampled, so without constraints the
        relative error is below √(2 / samples). What constraints remove is sampled too, which makes the error larger.
        Each sample costs one solve. Where a direct solver has eliminated many short constraints, nothing is left to
        sample: this and `estimate_logdet` then give the exact values, with standard errors of 0.

        Parameters
        ----------
        samples : int, default 100
            The number of draws, at least 2.
        rng : int or numpy.random.Generator, optional
            A seed, or the source of random numbers.

        Returns
        -------
        sparsegmrf.solvers.Estimate
            The `value` and the `standard_error` of each variance, both of shape (n,).

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> estimate = sg.GMRF([[2, -1], [-1, 2]], solver="cg").estimate_var(samples=1000, rng=0)
        >>> abs(estimate.value - 2 / 3) < 3 * estimate.standard_error
        array([ True,  True])
        """
        return self._precision.estimate(estimate_variances, samples, rng)

    def estimate_logdet(self, samples: int = 100, rng: Seed = None) -> Estimate:
        """A Monte Carlo estimate of `logdet`, by stochastic Lanczos quadrature.

        Each sample costs about half the products with J that conjugate gradients need without multigrid. It runs until
        its bias is far below the standard error.

        Parameters
        ----------
        samples : int, default 100
            The number of random probe vectors, at least 2.
        rng : int or numpy.random.Generator, optional
            A seed, or the source of random numbers.

        Returns
        -------
        sparsegmrf.solvers.Estimate
            The `value` and its `standard_error`, as floats.
        """
        return self._form.normalisation.estimate_logdet(samples, rng)

    def gather(self, x: ArrayLike, root: int | None = None) -> Any:
        """Collect a result whose entries are spread over the MPI ranks.

        For a field that isn't distributed it is a copy, so that one script serves both.

        Parameters
        ----------
        x : array_like, shape (m,) or (k, m)
            This rank's entries of one vector, or of k vectors.
        root : int, optional
            The only rank that gets the result. By default every rank gets it.

        Returns
        -------
        ndarray of shape (n,) or (k, n), or None
            The whole vectors, or None on a rank other than `root`.
        """
        return self._rows(x, "x").copy()

    def to_frame(self) -> "pd.DataFrame":
        """Each node's mean and standard deviation, as a table.

        Returns
        -------
        pandas.DataFrame
            The columns mean and std, indexed by label.
        """
        import pandas as pd  # slow to load

        index = pd.Index(np.asarray(self.labels), tupleize_cols=False)
        return pd.DataFrame({"mean": self.mean(), "std": self.std()}, index=index, copy=True)

    def observe(
        self,
        y: ArrayLike,
        at: Nodes | None = None,
        *,
        A: MatrixLike | None = None,
        noise_variance: ArrayLike | None = None,
        noise_precision: MatrixLike | None = None,
        update: bool = False,
    ) -> "GMRF":
        """The posterior given y = x[at] + noise, or y = Ax + noise, or with neither y = x + noise.

        This is kriging, or Gaussian process regression, with the field as the prior. The posterior's `mean` is the
        kriging prediction at every node, and its `var` is the kriging variance. `noise_variance` is the nugget.

        With W for the noise's precision, the posterior has J + AᵀWA and h + AᵀWy. It is factored at its own first
        query, and shares this field's symbolic analysis if the observations add no edge.

        Parameters
        ----------
        y : array_like, shape (m,)
            The observed values. NaN, or a masked entry, is a missing value. At k vector nodes of size d, y and
            `noise_variance` may also have the shape (k, d).
        at : sequence of m labels, or a mask, optional
            The node of each value. A node may be observed more than once.
        A : sparse matrix or array_like, shape (m, n), optional
            Instead of `at`, the combination of nodes behind each value, such as a mesh's projector to some points.
        noise_variance : float or array_like, shape (m,), optional
            The variance of the independent Gaussian noise. For values without noise, use `condition`.
        noise_precision : sparse matrix or array_like, shape (m, m), optional
            Instead of `noise_variance`, the inverse covariance W of correlated noise, which must be positive definite.
            A number or a vector is its diagonal. The noise of missing values is integrated out. At k vector nodes of
            size d, it may be one block of shape (d, d) for all of them, or a block for each, of shape (k, d, d).
        update : bool, default False
            Whether the posterior should answer from this field's factor, by a change of low rank. That takes one solve
            for each value, at once, and the mean and all variances then follow in a pass over the nodes. The answers
            are the same. The posterior gets a factor of its own where that is cheaper, where the change would cost
            more than four digits, or where this field is improper, is ill-conditioned or has an iterative solver.

        Returns
        -------
        GMRF
            The posterior, over the same nodes. Its `log_evidence` is the log density of y.

        Examples
        --------
        Kriging fills the gap in the middle of a random walk.

        >>> import sparsegmrf as sg
        >>> walk = sg.Potentials(3).add_differences([1, 2], [0, 1]).build()
        >>> posterior = walk.observe([0.0, 4.0], at=[0, 2], noise_variance=1.0)
        >>> posterior.mean(), posterior.var()
        (array([1., 2., 3.]), array([0.75, 1.  , 0.75]))
        """
        if not isinstance(update, bool | np.bool_):
            raise InvalidInputError(f"update must be True or False, not {update!r}.")
        noisy = with_noise(Values(self.labels, y, at, A), noise_variance, noise_precision)
        if noisy is None:
            return self
        observations, gram = noisy
        if update:
            return self._observed(observations, *updated(self._precision, observations, gram, self._form.known_mode()))
        matrix = self._precision.matrix.plus(gram.matrix())
        return self._observed(observations, self._precision.with_matrix(matrix))

    def condition(self, nodes: Nodes, values: ArrayLike) -> "GMRF":
        """The field over the other nodes, given x[nodes] = values exactly.

        With a for the other nodes and b for the given ones, it has J[a, a] and h[a] − J[a, b] @ values.

        Parameters
        ----------
        nodes : sequence of k distinct labels, or a mask
            The nodes whose values are known.
        values : float or array_like, shape (k,)
            The value of each of those nodes. For vector nodes of size d, the shape is (k, d) or (k · d,).

        Returns
        -------
        GMRF
            The field over the other n − k nodes, which keep their labels. Its `expand` puts a result back on all nodes.

        Raises
        ------
        InvalidInputError
            If the values break one of the field's constraints.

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
        return self._from_history(self._history.conditioned(fixed, given))

    def constrain(self, A: MatrixLike, e: ArrayLike = 0) -> "GMRF":
        """The field given Ax = e exactly.

        J may be singular along directions that the constraints remove, and needs no `null_space` for those. Constraints
        belong to the prior, whatever the order of the calls: `log_evidence` is the density of the data given them.

        With a direct solver, many short rows cost about what edges between their nodes would, also where they overlap
        in a long chain. Each other row costs up to two solves and two columns of n numbers, which connected parts
        share. That method is known as conditioning by kriging.

        Parameters
        ----------
        A : sparse matrix or array_like, shape (k, n) or (n,)
            One constraint in each row, with its columns in node order. Redundant rows change nothing.
        e : float or array_like, shape (k,), default 0
            The value of each row.

        Returns
        -------
        GMRF
            The constrained field, over the same nodes and with the same J.

        Raises
        ------
        InvalidInputError
            If the constraints contradict each other, or the field's earlier ones.

        Notes
        -----
        `logpdf`, `logdet` and `entropy` refer to an orthonormal basis of the subspace, as SciPy's `multivariate_normal`
        does with ``allow_singular=True``. So does the evidence of conditioned values that the constraints tie together.

        J should be semidefinite off the subspace too, or the queries may raise. Adding a large enough multiple of AᵀA
        to J mends that, and changes no answer.

        A row is redundant if it lies within about 1e-12 of its length from the others' span. Its e must then agree with
        theirs to 1e-11 of the numbers involved. A point is on the subspace if Ax − e is within 1e-8 of the size of its
        entries, or of the nodes' conditional standard deviations. A node is fixed, and has no variance, if it can move
        by less than 1e-14 of what the nodes tied to it do.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]).constrain([1, 1, 1]).var() * 9
        array([5., 2., 5.])
        """
        given: Any = A if sp.issparse(A) else as_floats(A, "A")
        rows = as_finite_csr(given.reshape(1, -1) if given.ndim == 1 else given, "A", self.n)
        values = as_vector(e, rows.shape[0], "e", lambda k: f"row {k} of A")
        self.labels.require_order(A, "A", axis=-1)
        require_same_rows(e, "e", {"A": A})
        if not rows.shape[0]:
            return self
        return self._from_history(self._history.constrained(rows, values))

    def expand(self, x: ArrayLike, fill: float | None = None) -> Floats:
        """Put a result back on the nodes that the field had before any `condition`.

        Parameters
        ----------
        x : array_like, shape (n,) or (k, n)
            Values on this field's nodes, such as its mean or some draws.
        fill : float, optional
            The value for the conditioned nodes, such as 0 for variances. By default they get their given values.

        Returns
        -------
        ndarray, shape (m,) or (k, m)
            The values on the m nodes of the prior, in its order.
        """
        if fill is not None and as_floats(fill, "fill").ndim:
            raise InvalidInputError("fill must be one number.")
        return self._history.data.expand(self._rows(x, "x"), fill)

    def log_evidence(self) -> float:
        """The log density, under the prior, of all that was observed or conditioned on.

        This is the log marginal likelihood, which empirical Bayes maximises over a prior's settings. A singular prior
        needs its `null_space`. Unless the prior was given its `logdet`, it costs a factorisation of the prior, which
        its other posteriors share.

        Returns
        -------
        float
            The log evidence, which is 0 for a field that has had no data.

        Examples
        --------
        Here y has the variance 1 + 1, so the result is −½ ln 4π.

        >>> import sparsegmrf as sg
        >>> round(sg.GMRF([[1.0]]).observe([0.0], noise_variance=1.0).log_evidence(), 4)
        -1.2655
        """
        return self._history.log_evidence()

    def marginal(self, nodes: Nodes) -> "GMRF":
        """The field over some nodes, with the others integrated out.

        Its J is the Schur complement, in which kept nodes that border on one connected piece of the others all become
        neighbours. A constraint on a dropped node makes neighbours of all the kept nodes that are connected with it.
        It costs this field's mean, a factorisation of the others, and a solve for each node of the longest such border.

        Parameters
        ----------
        nodes : sequence of k distinct labels, or a mask
            The nodes to keep, in the order wanted.

        Returns
        -------
        GMRF
            The field over those k nodes. It keeps this field's log evidence.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).marginal([0, 2]).precision.toarray()
        array([[ 1.5, -0.5],
               [-0.5,  1.5]])
        """
        kept = self.labels.positions(nodes, "nodes", distinct=True)
        return self._from_history(self._history.marginal(kept))

    def with_potential(self, h: ArrayLike) -> "GMRF":
        """A new prior that has another h, and shares this field's J, constraints and factor.

        Parameters
        ----------
        h : float or array_like, shape (n,)
            The new potential vector.

        Returns
        -------
        GMRF
            The new prior, whose log evidence is 0. Once J is factored, its mean costs one solve.
        """
        return self._of(self._precision, self.labels.vector(h, "h"), None, self._form.normalisation)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the field as a versioned .npz file, which `sparsegmrf.load` reads.

        The file keeps the labels, the constraints, the null space, the prior, the observations and the solver's
        settings, but no factor. An existing file is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
            The file's exact name, to which no suffix is added.

        Raises
        ------
        InvalidInputError
            If the file can't be written, or a label is not an integer, a finite float, text, or a tuple of those.
        """
        write_history(path, self._history)

    def _observed(self, observations: Observations, precision: Precision, mode: Floats | None = None) -> "GMRF":
        """The posterior given observations that are already checked. `precision` holds the posterior's J."""
        return self._from_history(self._history.observed(observations, precision, mode))

    def _rows(self, x: ArrayLike, name: str) -> Floats:
        """Check an argument that is one vector over the nodes, or several as rows."""
        array = as_floats(x, name)
        if array.ndim not in (1, 2) or array.shape[-1] != self.n:
            raise InvalidInputError(f"{name} must have shape ({self.n},) or (k, {self.n}), not {array.shape}.")
        self.labels.require_order(x, name, axis=-1)
        return array


class _OnRanks(Distributed, GMRF):
    """A field whose rows are spread over MPI ranks, as `from_local_rows` returns it."""


def load(path: str | PathLike[str], *, solver: str | Solver | None = None) -> GMRF:
    """Read a field that `GMRF.save` wrote.

    Nothing in the file is unpickled or run.

    Parameters
    ----------
    path : str or path
        The saved file.
    solver : str or sparsegmrf.solvers.Solver, optional
        By default the field has the solver that it was saved with. One of your own must be given again.

    Returns
    -------
    GMRF
        A field that behaves as the saved one did. It is factored anew at its first query.

    Raises
    ------
    InvalidInputError
        If the file is missing or damaged, holds no field, or has a newer format.

    Examples
    --------
    >>> import os, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sg.GMRF([[4.0]], [8.0], labels=["a"]).save(path := os.path.join(folder, "field.npz"))
    ...     sg.load(path).mean()
    array([2.])
    """
    return GMRF._from_history(read_history(path, solver))


def _labelled(matrix: MatrixLike, name: str, labels: Iterable[Hashable] | None) -> tuple[Symmetric, Labels]:
    """Check and copy a square symmetric matrix, and find the labels of its rows."""
    # Only here do another field's labels keep their vector nodes.
    names = labels if isinstance(labels, Labels) else optional_labels(labels)
    checked = checked_symmetric(matrix, name, lambda i: names.name(i) if names and i < len(names) else str(i))
    return checked, labels_of_matrix(matrix, checked.n, name, names, "pass labels={}")

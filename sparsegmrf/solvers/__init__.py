"""Solvers for sparse symmetric positive definite matrices.

They take matrices and give arrays, and know nothing of labels.

**Orderings.** These are the choices for the Cholesky factor's ``ordering``:

- "auto" tries the likeliest of the next three, and then another if that should save more time than it takes. A narrow
  band stays as it is. The choice doesn't depend on the platform, the threads or the clock.
- "dissection" cuts along the levels of breadth-first searches. It suits lattices, also shuffled or with holes.
- "multilevel" is a nested dissection whose separators are found on coarser copies of the graph. It suits large meshes
  in any dimension, their powers and Kronecker products, and several unknowns to a node. On a graph without small
  separators it gives minimum degree's order, where that is better. Where crossed random effects fall into groups, it
  can need a fifth of minimum degree's flops, which "auto" finds out only if the factor is dear or ``uses`` is large.
- "amd" is approximate minimum degree. It suits small meshes, maps, trees and graphs with hubs.
- "metis" is for comparison. Its factor is about as large as that of "multilevel", and takes several times as long to
  find. It needs pymetis, which is installed only on macOS and x86-64 Linux, where it has wheels.
- "natural", or a permutation, suits narrow bands or an order of your own.

**Threads.** Threads are started for each call, and end with it. Fewer run under a tight ``ulimit -v``, or if the system
refuses one. Ctrl-C is seen between two tasks, which take tens of milliseconds, but METIS finishes its ordering first.
A refactor, an update or a downdate waits for running queries, and a child that is forked during one may find that
factor empty.

**BLAS.** It is held to one thread during a solve for several right-hand sides, and while a large covariance block is
made. With OpenBLAS that setting belongs to the whole process, and the last call to finish restores it. With MKL, or
OpenBLAS on OpenMP, it touches only the threads at work. Apple's Accelerate is not held.

**Memory.** Work is refused if it needs more than the least of what the system has available, what a container leaves
and what ``ulimit`` leaves. Free swap counts on Linux, and shared memory counts as used.
"""

from .cholmod_backend import Cholmod, cholmod
from .interface import Factor, Solver
from .iterative.estimates import Estimate
from .iterative.solver import ConjugateGradient
from .petsc.solver import Petsc
from .propagation.solver import BeliefPropagation, BeliefPropagationResult, belief_propagation
from .supernodal.factor import Analysis, Cholesky, CholeskyFactor, analyze, cholesky

__all__ = [
    "Analysis",
    "BeliefPropagation",
    "BeliefPropagationResult",
    "Cholesky",
    "CholeskyFactor",
    "Cholmod",
    "ConjugateGradient",
    "Estimate",
    "Factor",
    "Petsc",
    "Solver",
    "analyze",
    "belief_propagation",
    "cholesky",
    "cholmod",
]

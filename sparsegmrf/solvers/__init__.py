"""Solvers for sparse symmetric positive definite matrices.

They take matrices and give arrays, and know nothing of labels.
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

"""Likelihoods, the Laplace approximation, and the fitting of models to data."""

from .conditional.newton import laplace
from .fitting import fit
from .formula.effect import Effect
from .hyper.priors import PC
from .likelihoods.families import Binomial, Gaussian, NegativeBinomial, Poisson
from .likelihoods.likelihood import Likelihood
from .results.fit import Draws, Fit

__all__ = [
    "PC",
    "Binomial",
    "Draws",
    "Effect",
    "Fit",
    "Gaussian",
    "Likelihood",
    "NegativeBinomial",
    "Poisson",
    "fit",
    "laplace",
]

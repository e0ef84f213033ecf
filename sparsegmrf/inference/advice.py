"""The engine's errors advise someone who holds a field. A caller of `fit` has other remedies."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._base.labels import describe
from ..errors import NotPositiveDefiniteError, TooLargeError, UnsupportedQueryError
from ..models.hyperparameter import Values
from .latent import LatentModel


@contextmanager
def advising_on_fit(model: LatentModel, values: Values) -> Iterator[None]:
    """`values` are any valid hyperparameters, at which the effects' priors can be examined."""
    try:
        yield
    except UnsupportedQueryError as error:
        raise UnsupportedQueryError(f'{_fault_in(error)} A fit needs that, so use solver="cholesky".') from None
    except TooLargeError as error:
        advice = "Give the effects fewer nodes, as on a coarser mesh, or fit fewer effects or terms."
        raise TooLargeError(f"{_fault_in(error)} {advice}", error.needed, error.available) from None
    except NotPositiveDefiniteError as error:
        raise _faulty_prior(model, values) or _faulty_posterior(error) from None


def _fault_in(error: Exception) -> str:
    """A message's first sentence gives the fault, and the others the remedy."""
    return str(error).partition(". ")[0].removesuffix(".") + "."


def _faulty_prior(model: LatentModel, values: Values) -> NotPositiveDefiniteError | None:
    for name, part in model.parts.items():
        try:
            part.prior._hooks.log_determinant(**{own: values[f"{name}.{own}"] for own in part.prior.hyperparameters})
        except NotPositiveDefiniteError as error:
            if error.kind == "semidefinite":
                advice = "If its prior is meant to be flat there, the model's null_space() must give that direction."
            else:
                advice = "Mend the model's precision(), or narrow the ranges of its hyperparameters."
            where = f" on the {describe(error.nodes)}" if error.nodes else ""
            message = f"The effect {name!r} has a J that is not positive definite: it is {error.kind}{where}. {advice}"
            return NotPositiveDefiniteError(message, error.kind, error.witness, error.nodes)
    return None


def _faulty_posterior(error: NotPositiveDefiniteError) -> NotPositiveDefiniteError:
    message = (
        f"J is not positive definite at the hyperparameters that were reached: it is {error.kind}, to working "
        "precision. Give less extreme values in hold= or start=, or keep the search from them with priors=."
    )
    return NotPositiveDefiniteError(message, error.kind, error.witness, error.nodes)

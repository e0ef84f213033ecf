"""A closed form holds only for the matrices that it was written for.

So a subclass that changes a model's matrices doesn't inherit it, just as a class that defines `__eq__` doesn't inherit
`__hash__`. It gets the nearest definition that still holds, which at last is the general one of `Model`.
"""

import inspect

PRECISION_HOOKS = ("precision", "precision_terms", "precision_coefficients")
MATRIX_HOOKS = (*PRECISION_HOOKS, "null_space", "constraints")

# Each hook that may hold a closed form, with the hooks whose change would make that wrong.
CLOSED_FORMS = {
    "log_determinant": MATRIX_HOOKS,
    "prior_variances": MATRIX_HOOKS,
    "fitting_basis": MATRIX_HOOKS,
    "precision_root": PRECISION_HOOKS,
    "precision_gradient": (*PRECISION_HOOKS, "derivatives"),
    "coefficient_derivatives": ("precision_coefficients",),
}


def drop_stale_closed_forms(cls: type, base: type) -> None:
    """Give a new subclass of `base` the nearest definition of each closed form that holds for its matrices."""
    for hook, sources in CLOSED_FORMS.items():
        owners = [owner for owner in cls.__mro__ if hook in vars(owner)]
        valid = next((owner for owner in owners if not _is_stale(cls, owner, base, sources)), None)
        if valid is not None and valid is not owners[0]:
            setattr(cls, hook, vars(valid)[hook])


def differs(cls: type, other: type, hook: str) -> bool:
    return _definition(cls, hook) is not _definition(other, hook)


def _is_stale(cls: type, owner: type, base: type, sources: tuple[str, ...]) -> bool:
    # A mixin has no matrices of its own, so it is written for the class that takes it in.
    if owner is cls or owner is base or not issubclass(owner, base):
        return False
    changed = [hook for hook in sources if differs(cls, owner, hook)]
    if not inspect.isabstract(owner):
        return bool(changed)
    # An abstract class is written for whatever its subclasses fill in, but they may still give exact derivatives.
    filled = [hook for hook in changed if hook not in getattr(owner, "__abstractmethods__", ())]
    return any(hook == "derivatives" or differs(owner, base, hook) for hook in filled)


def _definition(cls: type, hook: str) -> object:
    return next((vars(owner)[hook] for owner in cls.__mro__ if hook in vars(owner)), None)

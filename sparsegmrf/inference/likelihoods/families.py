"""The built-in families, by name."""

from collections.abc import Callable
from difflib import get_close_matches

from ...errors import InvalidInputError
from .beta import Beta
from .beta_binomial import BetaBinomial
from .binomial import Binomial
from .counts import NegativeBinomial, Poisson
from .family import Family
from .gamma import Gamma
from .gaussian import Gaussian, LogNormal
from .links import Link, is_link
from .student_t import StudentT
from .tweedie import Tweedie
from .zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

_OF_A_PROBABILITY = ("logit", "probit", "cloglog")
# Each family with its links, the default first. All of them give a valid mean for every η.
_FAMILIES: dict[str, tuple[Callable[..., Family], tuple[str, ...]]] = {
    "gaussian": (Gaussian, ("identity", "log")),
    "student_t": (StudentT, ("identity",)),
    "poisson": (Poisson, ("log",)),
    "negative_binomial": (NegativeBinomial, ("log",)),
    "zero_inflated_poisson": (ZeroInflatedPoisson, ("log",)),
    "zero_inflated_negative_binomial": (ZeroInflatedNegativeBinomial, ("log",)),
    "binomial": (Binomial, _OF_A_PROBABILITY),
    "beta_binomial": (BetaBinomial, _OF_A_PROBABILITY),
    "beta": (Beta, _OF_A_PROBABILITY),
    "gamma": (Gamma, ("log",)),
    "lognormal": (LogNormal, ("log",)),
    "tweedie": (Tweedie, ("log",)),
}
_ALIASES = {
    "normal": "gaussian",
    "t": "student_t",
    "student": "student_t",
    "studentt": "student_t",
    "nbinomial": "negative_binomial",
    "negativebinomial": "negative_binomial",
    "betabinomial": "beta_binomial",
    "log_normal": "lognormal",
}
# Each is two responses, and this is the family of the second.
DELTA_FAMILIES = {"delta_gamma": "gamma", "delta_lognormal": "lognormal"}
# R's names, in lower case, for the same distributions and for those that are only like one of ours.
_IN_R = {
    "negative_binomial": ("nbinom2", "nbinom", "nb", "negbin", "negbinomial"),
    "zero_inflated_poisson": ("zip", "zipoisson", "zeroinflatedpoisson1"),
    "zero_inflated_negative_binomial": ("zinb", "zero_inflated_negbinomial", "zeroinflatednbinomial1"),
    "binomial": ("bernoulli",),
    "beta": ("beta_family", "betar"),
    "student_t": ("t_family", "scat"),
    "tweedie": ("tw",),
    "delta_gamma": ("zigamma", "hurdle_gamma"),
    "delta_lognormal": ("hurdle_lognormal",),
}
_NEAREST = {
    "negative_binomial": ("nbinom1", "quasipoisson", "compois", "genpois"),
    "beta_binomial": ("quasibinomial",),
    "gamma": ("inverse_gaussian",),
}


def get_family(name: str, *, link: str | Link | None = None) -> Family:
    """Make one of the built-in families, for its link function, its distribution function or its sampler.

    Parameters
    ----------
    name : str
        One of "gaussian", "student_t", "poisson", "negative_binomial", "zero_inflated_poisson",
        "zero_inflated_negative_binomial", "binomial", "beta_binomial", "beta", "gamma", "lognormal" and "tweedie".
    link : str or Link, optional
        By default it is the family's usual one. The Gaussian also allows "log", and the binomial, the beta-binomial
        and the beta allow "probit" and "cloglog".

    Returns
    -------
    Family
        The family, with that link.

    Notes
    -----
    Let μ be the inverse link of η, times any exposure, and p the same for a probability. Every family whose usual link
    is the log takes an exposure. Each default prior below is for the spread that `sparsegmrf.fit` describes, and a PC
    prior is ``PC(spread, 0.05)`` unless it says otherwise.

    - The Gaussian's `variance` has a PC prior on its root. Under the log link, the spread is multiplied by the mean
      size of the responses.
    - Student's t is y = η + scale · t, and `scale` has a PC prior. For `df`, ``PC(u, alpha)`` means P(df < u) = alpha,
      and the default u is 2. The mean is NaN for df ≤ 1, and the variance is infinite for 1 < df ≤ 2.
    - The negative binomial's variance is μ + μ² / size, and the gamma's is μ² / shape. Their PC priors are on
      1 / √size and 1 / √shape.
    - Under zero inflation the mean is (1 − zero_probability) · μ, and `zero_probability` has a uniform prior.
    - The beta has the parameters p · size and (1 − p) · size, as has the beta-binomial's probability. The PC prior is
      on 1 / √size. Its default u gives η the spread at p = ½, which makes it spread / 2 for the logit.
    - The lognormal has the median μ and the mean μ · exp(variance / 2). The PC prior is on √variance.
    - Tweedie's variance is dispersion · μ^power. `power` lies in (1, 2), with the prior 1 + Beta(2, 2). A PC prior
      would be on √dispersion, but the default is level in the logarithm, for coefficients of variation from 1 / 30 to
      30 at the mean response, with Gaussian tails.

    At a boundary a family becomes a simpler one: `df` or `size` is infinite, `zero_probability` is 0, or `power` is 2,
    which is the gamma. For whole numbers, Tweedie's likelihood rises without end as the power nears 1.

    Only links that give a valid mean for every η are allowed. With "cloglog" and the logarithm of the effort as an
    offset, η is the log rate of events of which only the presence was recorded.

    The family's `cdf`, `mean`, `variance` and `sample` take `Responses`, then η with a number for each row or several
    such rows, and the hyperparameters by their names without "noise.". `cdf` takes any real y.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> sg.inference.get_family("binomial").cdf(sg.inference.Responses([0, 1], trials=2), np.zeros(2))
    array([0.25, 0.75])
    >>> sg.inference.get_family("beta", link="probit")
    Beta(link='probit')
    """
    plain = plain_name(name)
    if plain in DELTA_FAMILIES:
        raise InvalidInputError(
            f'{plain!r} is no single Family, but a pair: "binomial" for the presence and "{DELTA_FAMILIES[plain]}" for '
            f'the amount. Get either of those, or give family="{plain}" to sparsegmrf.fit.'
        )
    if plain not in _FAMILIES:
        known = (*_FAMILIES, *DELTA_FAMILIES)
        raise InvalidInputError(
            f"family must be one of {known}, a Family or a subclass of Likelihood, not {name!r}.{_hint(plain, known)}"
        )
    kind, links = _FAMILIES[plain]
    if link is None or is_link(link, links[0]):
        return kind()
    if not any(is_link(link, allowed) for allowed in links):
        listed = " or ".join(repr(allowed) for allowed in links)
        raise InvalidInputError(f"The family {plain!r} doesn't allow the link {link!r}. It allows {listed}.")
    return kind(link)


def plain_name(name: object) -> str:
    plain = str(name).strip().lower().replace(" ", "_").replace("-", "_")
    return _ALIASES.get(plain, plain)


def _hint(plain: str, known: tuple[str, ...]) -> str:
    called, _, arguments = plain.partition("(")
    called = plain_name(called.replace(".", "_"))
    link = " A link goes in link=." if arguments.strip("_)") else ""
    for ours in known:
        if called == ours or called in _IN_R.get(ours, ()):
            return f' Write family="{ours}".{link}'
        if called in _NEAREST.get(ours, ()):
            return f' That one isn\'t built in, and the nearest is family="{ours}".'
    return "".join(f' Did you mean "{close}"?' for close in get_close_matches(called, known, 1, cutoff=0.85))

"""A fit in words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._base.labels import describe
from ..._tables.guard import using_pandas
from ..formula.design_matrix import Design
from ..hyper.search import Estimate


class _Text(str):
    """It shows its lines at a prompt too, as summaries are mostly asked for there."""

    __repr__ = str.__str__


@using_pandas()
def summarise(
    formula: str, design: Design, estimate: Estimate, with_priors: tuple[str, ...], level: float, fit: Any
) -> str:
    likelihood, missing = design.likelihood, int(np.isnan(design.likelihood.y).sum())
    empty = len(likelihood.y) - missing - int(likelihood._seen.sum())
    rows = f"{len(likelihood.y):,}" + f", of which {missing:,} lack a response and are predicted" * bool(missing)
    head = {
        "Formula": formula,
        "Family": type(likelihood).__name__,
        "Rows": rows + f"; {empty:,} have no exposure or trials" * bool(empty),
        **{f"Effect {name}": f"{type(m).__name__}, {len(m.sites):,} sites" for name, m in design.models.items()},
        "Log marginal likelihood": f"{fit.log_marginal_likelihood:.3f}",
    }
    parts = ["\n".join(f"{name}: {value}" for name, value in head.items())]
    if design.fixed.names:
        parts.append(f"Coefficients\n{_shown(fit.coefficients)}")
    if design.declared:
        parts.append(f"Hyperparameters\n{_shown(_hyperparameters(design, estimate, with_priors, level))}")
    notes = [f"The {100 * level:g}% intervals of the coefficients and effects are conditional on the hyperparameters."]
    for name, origin in design.fixed.terms.origins.items():
        notes.append(f"{name} is counted in days since {str(origin).removesuffix(' 00:00:00')}.")
    if not likelihood._quadratic:
        notes.append(
            "They and the marginal likelihood come from the Laplace approximation, and mean is the joint mode."
        )
    if estimate.standard_errors:
        notes.append("The optimiser converged." if estimate.converged else "The optimiser did NOT converge.")
    if estimate.at_boundary:
        notes.append(
            f"It stopped at a boundary of the range of the {describe(estimate.at_boundary, 'hyperparameter')}."
        )
    if estimate.cut_short:
        notes.append(why_cut_short(estimate))
    if loose := [name for name, error in estimate.standard_errors.items() if np.isinf(error).any()]:
        notes.append(f"The data don't determine the {describe(loose, 'hyperparameter')}: other values fit as well.")
    return _Text("\n\n".join([*parts, "\n".join(notes)]))


def why_cut_short(estimate: Estimate) -> str:
    names = describe(list(estimate.cut_short), "hyperparameter")
    slope = sum(estimate.cut_short.values())
    return (
        f"The {names} could go no further, because J would lose its digits. "
        f"The log likelihood was still rising there, by {slope:.2g} for each factor of e."
    )


def _hyperparameters(design: Design, estimate: Estimate, with_priors: tuple[str, ...], level: float) -> pd.DataFrame:
    """A scalar's interval is symmetric in its free coordinate, and so stays inside its range."""
    rows, reach = {}, ndtri(0.5 + level / 2) * np.array([-1, 1])
    for name, kind in design.declared.items():
        value, error = estimate.values[name], estimate.standard_errors.get(name, np.nan)
        note = "held" if name not in estimate.standard_errors else "with a prior" * (name in with_priors)
        note = "at a boundary" if name in estimate.at_boundary else note
        if kind.size:
            for k, (number, spread) in enumerate(np.broadcast(value, error)):
                rows[f"{name}[{k}]"] = number, spread, *(number + spread * reach), note
            continue
        with np.errstate(all="ignore"):
            rows[name] = (
                value,
                error,
                *kind._value(kind._free(value) + estimate.free_errors.get(name, np.nan) * reach),
                note,
            )
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "std", "lower", "upper", ""])


def _shown(table: pd.DataFrame) -> str:
    text = table.to_string(float_format="{:.4g}".format, na_rep="", max_rows=60)
    return "\n".join(line.rstrip() for line in text.splitlines())

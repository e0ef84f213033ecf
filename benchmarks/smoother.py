"""Block belief propagation on a chain of states, beside statsmodels' Kalman smoother. The contenders take turns.

Each starts from its own form of the model, J and h or the system matrices, and ends with all smoothed means and
covariances. statsmodels is asked for nothing else, and gets the fastest of its settings whose answers are right.
BLAS gets one thread, as more only slow it down on such small matrices. The two answers differed by 1e-10 at regular
times, and by 6e-15 at irregular ones.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from .orderings import seconds, table

STEPS = 100_000
ROUNDS = 7
# The settings that get all the rounds, after a trial of each on a tenth of the steps.
FINALISTS = 3
TOLERANCE = 1e-7


class Track(NamedTuple):
    """x₀ ~ N(0, I), xₜ₊₁ = transitionₜ xₜ + N(0, noiseₜ) and yₜ = design xₜ + N(0, error).

    A model that doesn't vary has one transition and one noise.
    """

    transition: np.ndarray
    noise: np.ndarray
    design: np.ndarray
    error: np.ndarray
    y: np.ndarray


def track(steps, regular):
    """A turning target's position and velocity in the plane, seen at regular or at irregular times."""
    rng = np.random.default_rng(0)
    drift = np.array([[-0.01, 0, 1, 0], [0, -0.01, 0, 1], [0, 0, -0.1, -0.2], [0, 0, 0.2, -0.1]])
    intervals = np.ones(1) if regular else rng.uniform(0.5, 1.5, steps)
    step = intervals[:, None, None] * drift
    transition = np.eye(4) + step + step @ step / 2
    noise = intervals[:, None, None] * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], [[1, 0.3], [0.3, 1]])
    return Track(transition, noise, np.eye(2, 4), np.diag([2.0, 1.0]), rng.standard_normal((steps, 2)))


def information_form(model):
    steps = len(model.y)
    transition = np.broadcast_to(model.transition, (steps, 4, 4))[:-1]
    precision = np.broadcast_to(np.linalg.inv(model.noise), (steps, 4, 4))[:-1]
    seen = model.design.T @ np.linalg.inv(model.error)
    below = -precision @ transition
    own = np.tile(seen @ model.design, (steps, 1, 1))
    own[0] += np.eye(4)
    own[1:] += precision
    own[:-1] -= transition.transpose(0, 2, 1) @ below
    shape = (4 * steps, 4 * steps)
    half = sp.bsr_array((own / 2, np.arange(steps), np.arange(steps + 1)), shape).tocsr()
    half += sp.bsr_array((below, np.arange(steps - 1), np.r_[0, :steps]), shape).tocsr()
    return half + half.T, (model.y @ seen.T).ravel()


def ours(J, h):
    import sparsegmrf as sg

    result = sg.solvers.belief_propagation(J, h, size=4)
    return result.mean.reshape(-1, 4), result.cov_blocks


def kalman_smoother(model, **settings):
    from statsmodels.tsa.statespace import kalman_smoother as ks

    smoother = ks.KalmanSmoother(2, 4, smoother_output=ks.SMOOTHER_STATE | ks.SMOOTHER_STATE_COV, **settings)
    smoother.bind(model.y)
    smoother["design"] = model.design
    smoother["obs_cov"] = model.error
    smoother["selection"] = np.eye(4)
    smoother["transition"] = np.asfortranarray(model.transition.transpose(1, 2, 0))
    smoother["state_cov"] = np.asfortranarray(model.noise.transpose(1, 2, 0))
    smoother.initialize_known(np.zeros(4), np.eye(4))
    return smoother


def theirs(smoother):
    """Its two compiled passes alone. The public `smooth` would also copy all their arrays into a result."""
    smoother._filter()
    passes = smoother._smooth()
    return np.asarray(passes.smoothed_state).T, np.asarray(passes.smoothed_state_cov).T


def settings():
    from statsmodels.tsa.statespace import kalman_filter as kf
    from statsmodels.tsa.statespace import kalman_smoother as ks

    filters = {"conventional": kf.FILTER_CONVENTIONAL, "univariate": kf.FILTER_UNIVARIATE}
    smoothers = {"default": 0, "classical": ks.SMOOTH_CLASSICAL, "alternative": ks.SMOOTH_ALTERNATIVE}
    inversions = {"Cholesky": kf.SOLVE_CHOLESKY, "inverse": kf.INVERT_CHOLESKY, "LU": kf.SOLVE_LU}
    lean = kf.MEMORY_NO_LIKELIHOOD | kf.MEMORY_NO_STD_FORECAST
    for filtering, smoothing, inverting in product(filters, smoothers, inversions):
        # The univariate filter inverts nothing, and has a smoother of its own.
        if filtering == "conventional" or (smoothing, inverting) == ("default", "Cholesky"):
            chosen = {
                "filter_method": filters[filtering],
                "smooth_method": smoothers[smoothing],
                "inversion_method": inversions[inverting],
                "conserve_memory": lean,
            }
            yield f"{filtering}, {smoothing}, {inverting}", chosen


def difference(answer, expected):
    return max(np.abs(a - b).max() / np.abs(b).max() for a, b in zip(answer, expected, strict=True))


def fastest_settings(regular, steps):
    model = track(steps, regular)
    expected = ours(*information_form(model))
    trials = []
    for name, chosen in settings():
        job = partial(theirs, kalman_smoother(model, **chosen))
        if difference(job(), expected) < TOLERANCE:
            trials.append((min(seconds(job) for _ in range(3)), name, chosen))
    return {name: chosen for _, name, chosen in sorted(trials)[:FINALISTS]}


def row(regular, steps):
    model = track(steps, regular)
    our_job = partial(ours, *information_form(model))
    finalists = fastest_settings(regular, steps // 10)
    smoothers = [kalman_smoother(model, **chosen) for chosen in finalists.values()]
    jobs = [our_job, *(partial(theirs, smoother) for smoother in smoothers)]
    our_time, *their_times = np.min([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0)
    best = np.argmin(their_times)
    public_time = min(seconds(smoothers[best].smooth) for _ in range(3))
    error = difference(theirs(smoothers[best]), our_job())
    assert error < TOLERANCE, "statsmodels and belief propagation disagree"
    return [
        "regular" if regular else "irregular",
        f"{our_time:.3g} s",
        f"{their_times[best]:.3g} s",
        f"{public_time:.3g} s",
        list(finalists)[best],
        f"{error:.0e}",
        f"**{our_time / their_times[best]:.2f}**",
    ]


def tables(steps=STEPS):
    columns = ["times", "sparsegmrf", "statsmodels' passes", "its `smooth`", "its best settings", "difference", "ratio"]
    # This loads the BLAS that statsmodels calls, which must precede the limit.
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1, "blas"):
        rows = [row(regular, steps) for regular in (True, False)]
    return table(f"Smoothing {steps:,} states of size 4", columns, rows)


if __name__ == "__main__":
    print(tables())

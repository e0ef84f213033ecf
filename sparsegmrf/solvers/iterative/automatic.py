"""The choice between Jacobi's preconditioner and multigrid. It counts work, and so never depends on timing.

Neither cost is known beforehand: Jacobi's grows with the condition number, and multigrid's with the fill of its levels,
which on a social graph become dense. So the two alternate. Jacobi gets a head start to solve for noise, and more steps
before each level that will be dear. If it gets there first it wins, and has learnt the spectrum as well.
"""

from importlib.util import find_spec

from ..._base.matrix import Symmetric
from ..._runtime.memory import available_memory
from .multigrid import BYTES_PER_ENTRY, Coarsening, Multigrid
from .spectrum import Improve, balancing_units, found_within, search
from .stopping import StoppingRule

_FEW_NODES = 2000
# On grids, multigrid's set-up and solve took as long as 150 to 250 of Jacobi's steps, which this λ needs.
_EASY_EIGENVALUE = 4e-3
# A whole solve takes about this many times the steps of the trial.
_SOLVE_OVER_TRIAL = 3
_FIRST_STEPS = 60  # Jacobi's head start
# A grid's levels each cost fewer products with J than this, and the head start pays for them all. Jacobi gets further
# steps for each product beyond it.
_USUAL_COST = 100
_STEPS_PER_PRODUCT = 2


def multigrid_if_it_pays(matrix: Symmetric, rule: StoppingRule, jacobi: Improve, max_iter: int) -> Multigrid | None:
    if matrix.n < _FEW_NODES or not find_spec("pyamg") or BYTES_PER_ENTRY * len(matrix.data) > available_memory():
        return None
    if rule.least_eigenvalue and rule.least_eigenvalue > _EASY_EIGENVALUE:
        return None
    coarsening = Coarsening(matrix, balancing_units(rule.rows))
    trial = search(rule.rows, jacobi)
    steps_left = max_iter // _SOLVE_OVER_TRIAL
    head_start = _FIRST_STEPS
    while not coarsening.over:
        excess = max(coarsening.next_cost() - _USUAL_COST, 0)
        steps = min(head_start + int(_STEPS_PER_PRODUCT * excess), steps_left)
        if found := found_within(trial, steps):
            rule.least_eigenvalue = found
            return None
        steps_left -= steps
        head_start = 0
        coarsening.extend()
    return Multigrid(coarsening)

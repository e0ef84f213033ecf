"""Whether probabilities miss a sum of 1 only because they were rounded."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._base.arrays import Floats

# Rounding that loses more of the sum than this has left too few digits to tell from a mistake, as in 0.2, 0.3, 0.4.
_MOST_LOST = 0.05
# One significant digit is how exact probabilities are written, not how any are printed.
_FEWEST_DIGITS = 2
# Later digits are those of arithmetic on printed numbers, as in 33.3 / 100.
_MOST_DIGITS = 12
# The error of a sum that was normalised in single precision.
_SINGLE_PRECISION = 4 * float(np.finfo(np.float32).eps)


def rounding_explains(given: Sequence[Any], values: Floats) -> bool:
    """Whether some distribution prints as these numbers, to one number of decimals or of significant digits.

    `values` are the `given` numbers as floats, none of them negative. A Decimal also shows its trailing zeros.
    """
    error = abs(values.sum() - 1)
    if not error < _MOST_LOST:
        return False
    single = values.astype(np.float32)
    is_single = bool((single == values).all())
    if is_single and error <= _SINGLE_PRECISION:
        return True
    texts = map(str, single) if is_single else (f"{value:.{_MOST_DIGITS}g}" for value in values)
    printed = [own if isinstance(own, Decimal) else Decimal(text) for own, text in zip(given, texts, strict=True)]
    decimals = max(-int(number.as_tuple().exponent) for number in printed)
    digits = max(_FEWEST_DIGITS, *(len(number.as_tuple().digits) for number in printed))
    by_decimals = [Decimal(1).scaleb(-decimals)] * len(printed)
    by_digits = [Decimal(1).scaleb(number.adjusted() + 1 - digits) if number else Decimal(0) for number in printed]
    return _brackets_one(printed, by_decimals) or _brackets_one(printed, by_digits)


def _brackets_one(printed: list[Decimal], units: list[Decimal]) -> bool:
    """Whether numbers within half a unit of these can sum to 1."""
    lowest = [max(number - unit / 2, Decimal(0)) for number, unit in zip(printed, units, strict=True)]
    highest = [number + unit / 2 for number, unit in zip(printed, units, strict=True)]
    if sum(lowest) == 1:
        # Every number would be a tie that was rounded up. Eighths are, but 0.5 and 0.51 are a mistake.
        return all(Decimal(float(number)) == number for number in lowest)
    return sum(lowest) < 1 < sum(highest)

"""The index under which a fit reports an effect."""

import numpy as np
import pandas as pd

from ..._base.labels import Labels
from ..._tables.guard import using_pandas
from ...models import Kronecker, Model


@using_pandas()
def site_index(model: Model) -> pd.Index:
    if isinstance(model, Kronecker):
        levels = [_index_of(part.sites) for part in model.parts.values()]
        return pd.MultiIndex.from_product(levels, names=list(model.parts))
    return _index_of(model.sites)


def _index_of(labels: Labels) -> pd.Index:
    index = pd.Index(np.asarray(labels), tupleize_cols=False)
    return index.astype(np.float64) if index.inferred_type == "floating" else index

"""A stand-in for cuDF: pandas, with columns that convert to CuPy arrays. Datashader chooses its kernels by these."""

from types import SimpleNamespace

import cupy
import numpy as np
import pandas as pd

__version__ = "26.10"
core = SimpleNamespace(dtypes=SimpleNamespace(CategoricalDtype=pd.CategoricalDtype))


class Index:
    """No column has one."""


def _convert_to_cupy(self, na_value=None):
    return cupy.asarray(np.ascontiguousarray(self.to_numpy()))


class Series(pd.Series):
    _constructor = property(lambda self: Series)
    to_cupy = _convert_to_cupy

    def nans_to_nulls(self):
        return self

    @property
    def cat(self):
        categories = pd.Series(self).cat
        return SimpleNamespace(
            codes=Series(categories.codes), categories=categories.categories, ordered=categories.ordered
        )


class DataFrame(pd.DataFrame):
    _constructor = property(lambda self: DataFrame)
    _constructor_sliced = Series
    to_cupy = _convert_to_cupy

    def __init__(self, *args, nan_as_null=None, **keywords):
        super().__init__(*args, **keywords)

"""The estimators for Dask arrays and dataframes. They work on the current `distributed` client."""

from gputree.extras import import_extra

import_extra("distributed", "dask")

from gputree.dask.estimators import DecisionTreeClassifier, DecisionTreeRegressor  # noqa: E402

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]

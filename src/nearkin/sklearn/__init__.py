"""scikit-learn's neighbours, with nearkin's search. docs/scikit-learn.md is the guide.

Each drop-in is a subclass of its namesake. The parameters, the checks of input and the fitted attributes stay
scikit-learn's own, so they cannot drift from it.

drop_ins   the subclasses that replace only the search, and the two graph functions
radius     the two that vote within a radius
outliers   LocalOutlierFactor
imputer    KNNImputer
voting     nearkin's vote, for the radius estimators and the imputer
searching  the mixins that put a finder in place of scikit-learn's search
finders    an `Index` with scikit-learn's conventions, for each metric that has a tuned route
learners   `nearkin.fit` as estimators
"""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        'nearkin.sklearn needs scikit-learn. In nearkin\'s folder, run: pip install ".[sklearn]"', name="sklearn"
    )

from sklearn import impute, neighbors
from sklearn.neighbors import (
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    BallTree,
    KDTree,
    KernelDensity,
    NearestCentroid,
    NeighborhoodComponentsAnalysis,
    sort_graph_by_row_values,
)

from nearkin.sklearn.drop_ins import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.sklearn.imputer import KNNImputer
from nearkin.sklearn.learners import NearkinClassifier, NearkinRegressor
from nearkin.sklearn.outliers import LocalOutlierFactor
from nearkin.sklearn.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "NearkinClassifier",
    "NearkinRegressor",
    "NeighborhoodComponentsAnalysis",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]

# So that help() still describes the parameters after the import is changed.
for _name in __all__:
    _ours, _theirs = globals()[_name], getattr(impute if _name == "KNNImputer" else neighbors, _name, None)
    if _theirs not in (None, _ours):
        _ours.__doc__ = f"{_ours.__doc__}\n\n    {_theirs.__doc__}"

"""scikit-learn's estimator checks, for every class."""

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import nearkin.sklearn as ours

ESTIMATORS = [
    ours.KNeighborsClassifier(),
    ours.KNeighborsRegressor(),
    ours.NearestNeighbors(),
    ours.RadiusNeighborsClassifier(),
    ours.RadiusNeighborsRegressor(),
    ours.KNeighborsTransformer(),
    ours.RadiusNeighborsTransformer(),
    ours.LocalOutlierFactor(),
    ours.KNNImputer(),
    ours.NearkinClassifier(),
    ours.NearkinRegressor(),
]
pytestmark = pytest.mark.filterwarnings("ignore")  # The checks feed in odd data on purpose.


@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)

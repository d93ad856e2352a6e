"""The other side of product.py: each job in pandas and scikit-learn, with all threads.

The functions named as in product_ours.py set a job up, and give the call to time. `SCRIPTS` stand for the commands.
"""

import io
import sys

import joblib
import numpy as np
import pandas as pd
from product_side import GIVEN, NEIGHBOURS, TOP, array, frame, serve
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25, 45], "weights": ["uniform", "distance"], "p": [1, 2]}


def csv(name):
    return pd.read_csv(f"{name}.csv", engine="pyarrow", parse_dates=["registered"])


def as_numbers(rows):
    return rows.assign(registered=rows["registered"].astype("datetime64[s]").astype("int64")).astype({"damaged": float})


def encoding():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=levels)
    return make_pipeline(FunctionTransformer(as_numbers), columns)


def tuned(kind=KNeighborsClassifier):
    """The encoding is fitted once, outside the grid."""
    return make_pipeline(encoding(), GridSearchCV(kind(), GRID, cv=5, n_jobs=-1))


def fitted(model, known, target="sale"):
    return model.fit(known.drop(columns=target), known[target])


def plain(known):
    return fitted(make_pipeline(encoding(), KNeighborsClassifier(GIVEN, weights="distance")), known)


def nearest(known, new):
    coder = encoding()
    distances, rows = NearestNeighbors().fit(coder.fit_transform(known)).kneighbors(coder.transform(new), NEIGHBOURS)
    found = known.iloc[rows.ravel()].reset_index(names="row")
    return found.assign(query=np.repeat(np.arange(len(new)), NEIGHBOURS), distance=distances.ravel())


def reasons(model, known, new):
    """Each row's answer and neighbours, and each coordinate's share of their distances."""
    asked, voter = model[0].transform(new), model[-1]
    distances, rows = getattr(voter, "best_estimator_", voter).kneighbors(asked)
    near = known.iloc[rows.ravel()]
    terms = (model[0].transform(near.drop(columns="sale")) - asked.repeat(rows.shape[1], axis=0)) ** 2
    shares = pd.DataFrame(terms / terms.sum(axis=1, keepdims=True), near.index)
    answers = voter.predict(asked).repeat(rows.shape[1])
    return pd.concat([near.assign(distance=distances.ravel(), prediction=answers), shares], axis=1)


def importance(model, known):
    from sklearn.inspection import permutation_importance

    sample = known.head(500)
    drops = permutation_importance(model, sample.drop(columns="sale"), sample["sale"], n_repeats=1, random_state=0)
    return pd.DataFrame({"gaps": known.drop(columns="sale").isna().sum(), "importance": drops.importances_mean})


def closest(vectors, **settings):
    """Each row's nearest other row. That can miss a pair whose rows both have a nearer one."""
    distances, rows = (part[:, 0] for part in NearestNeighbors(**settings).fit(vectors).kneighbors(n_neighbors=1))
    first, second = np.sort([np.arange(len(rows)), rows], axis=0)
    found = pd.DataFrame({"first": first, "second": second, "distance": distances})
    return found.drop_duplicates(["first", "second"]).nsmallest(TOP, "distance")


def side_by_side(rows, found):
    return found.join(rows, on="first").join(rows, on="second", rsuffix="_second")


def look_alikes(rows):
    return side_by_side(rows, closest(encoding().fit_transform(rows)))


def filled(rows):
    numbers, words = as_numbers(rows).select_dtypes("number"), rows.select_dtypes("str")
    levels = {name: pd.get_dummies(cells, dtype=float).mask(cells.isna(), axis=0) for name, cells in words.items()}
    both = pd.concat({"numbers": (numbers - numbers.mean()) / numbers.std(), **levels}, axis=1)
    both = pd.DataFrame(KNNImputer().fit_transform(both.to_numpy()), columns=both.columns)
    guesses = (both["numbers"] * numbers.std() + numbers.mean()).assign(**{n: both[n].idxmax(axis=1) for n in words})
    return rows.fillna(guesses.loc[:, rows.isna().any()])


def oddness(rows):
    return -LocalOutlierFactor().fit(encoding().fit_transform(rows)).negative_outlier_factor_


def scores(known):
    return cross_val_score(tuned(), known.drop(columns="sale"), known["sale"])


def page(known, new):
    """The error against k, a map, and the new rows' neighbours."""
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA

    model, sample, picture = fitted(tuned(), known), known.head(2000), io.StringIO()
    curve, plane = (figure := Figure()).subplots(1, 2)
    curve.plot(model[-1].cv_results_["param_n_neighbors"], model[-1].cv_results_["mean_test_score"], ".")
    plane.scatter(*PCA(2).fit_transform(model[0].transform(sample.drop(columns="sale"))).T, c=sample["sale"].rank())
    figure.savefig(picture, format="svg")
    with open("out.html", "w") as file:  # noqa: PTH123
        file.write(picture.getvalue() + reasons(model, known, new).iloc[:, : known.shape[1] + 2].to_html())


def read():
    return lambda: csv("known")


def fit():
    known, new = frame("known"), frame("new")
    return lambda: fitted(tuned(), known).predict(new)


def fit_amounts():
    known, new = frame("priced"), frame("new")
    return lambda: fitted(tuned(KNeighborsRegressor), known, "price").predict(new)


def fit_given():
    known, new = frame("known"), frame("new")
    return lambda: plain(known).predict(new)


def predict():
    model, new = plain(frame("known")), frame("new")
    return lambda: model.predict(new)


def predict_one():
    model, new = plain(frame("known")), frame("new")[1:2]
    return lambda: model.predict(new)


def predict_known():
    model = plain(frame("known"))
    return lambda: model[-1].predict(None)


def probabilities():
    model, new = plain(frame("known")), frame("new")
    return lambda: pd.DataFrame(model.predict_proba(new), columns=model.classes_)


def transform():
    coder = encoding().fit(known := frame("plain"))
    return lambda: pd.DataFrame(coder.transform(known), copy=False)


def neighbors():
    known, new = frame("plain"), frame("new")
    return lambda: nearest(known, new)


def explain():
    model, new = plain(known := frame("known")), frame("new")[:10]
    return lambda: reasons(model, known, new)


def inspect():
    model = plain(known := frame("known"))
    return lambda: importance(model, known)


def add():
    model, more, new = plain(known := frame("known")), frame("more"), frame("new")[:1]
    return lambda: fitted(clone(model), pd.concat([known, more], ignore_index=True)).predict(new)


def save():
    """With the rows, which a model needs in order to show its neighbours."""
    model = plain(known := frame("known"))
    return lambda: joblib.dump((model, known), "out.joblib")


def load():
    save()()
    new = frame("new")[:1]
    return lambda: joblib.load("out.joblib")[0].predict(new)


def evaluate():
    known = frame("known")
    return lambda: scores(known).mean()


def pairs():
    rows = frame("twice")
    return lambda: look_alikes(rows)


def pairs_text():
    from sklearn.feature_extraction.text import TfidfVectorizer

    def call():
        first, *others = (cells for _, cells in rows.astype(str).items())
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
        return side_by_side(
            rows, closest(grams.fit_transform(first.str.cat(others, " ", "")), metric="cosine", n_jobs=-1)
        )

    rows = frame("contacts")
    return call


def impute():
    rows = frame("plain")
    return lambda: filled(rows)


def outliers():
    rows = frame("spoilt")
    return lambda: oddness(rows)


def report():
    known, new = frame("known"), frame("new")[:100]
    return lambda: page(known, new)


def report_scored():
    """With an accuracy from rows that did not choose k, as nearkin's page has."""
    known, new = frame("known"), frame("new")[:100]
    return lambda: (page(known, new), scores(known))


def index_search():
    vectors, queries = array("vectors"), array("queries")
    return lambda: NearestNeighbors().fit(vectors).kneighbors(queries, 10)


def index_within():
    vectors, queries, radius = array("vectors"), array("queries"), float(array("radius"))
    return lambda: NearestNeighbors().fit(vectors).radius_neighbors(queries, radius, sort_results=True)


def index_pairs():
    vectors = array("vectors")
    return lambda: closest(vectors)


def drop_in():
    vectors, labels, queries = array("vectors"), array("labels"), array("queries")
    return lambda: KNeighborsClassifier(n_jobs=-1).fit(vectors, labels).predict(queries)


estimator = fit

SCRIPTS = {
    "predict": lambda: (new := csv("new")).assign(prediction=fitted(tuned(), csv("known")).predict(new)),
    "given": lambda: (new := csv("new")).assign(prediction=plain(csv("known")).predict(new)),
    "explain": lambda: reasons(fitted(tuned(), known := csv("known")), known, csv("new")[:1]),
    "fit": lambda: joblib.dump((fitted(tuned(), known := csv("known")), known), "out.joblib"),
    "inspect": lambda: importance(fitted(tuned(), known := csv("known")), known),
    "neighbors": lambda: nearest(csv("plain"), csv("new")),
    "evaluate": lambda: pd.DataFrame(scores(csv("known"))),
    "pairs": lambda: look_alikes(csv("twice")),
    "impute": lambda: filled(csv("plain")),
    "outliers": lambda: (rows := csv("spoilt")).assign(score=oddness(rows)),
    "report": lambda: page(csv("known"), csv("more").drop(columns="sale")),
}

if __name__ == "__main__":
    if len(sys.argv) > 2:
        serve(globals())
    elif isinstance(result := SCRIPTS[sys.argv[1]](), pd.DataFrame):
        result.to_csv("out.csv")

"""nearkin's side of product.py. Each function sets a job up, and gives the call to time."""

import logging

from product_side import GIVEN, NEIGHBOURS, TOP, array, frame, serve

import nearkin


def model():
    """As a fit leaves it. Whatever it builds only for many rows is left to the timed call."""
    loaded = nearkin.load("model.nearkin")
    loaded.pollster.prepare()
    loaded.predict(frame("new")[:1])
    return loaded


def read():
    return lambda: nearkin.read("known.csv")


def fit(table="known", target="sale"):
    known, new = frame(table), frame("new")
    return lambda: nearkin.fit(known, target).predict(new)["prediction"]


def fit_amounts():
    return fit("priced", "price")


def fit_given():
    known, new = frame("known"), frame("new")
    return lambda: nearkin.fit(known, "sale", k=GIVEN, scale="standard", weights="distance").predict(new)["prediction"]


def predict():
    fitted, new = model(), frame("new")
    return lambda: fitted.predict(new)["prediction"]


def predict_one():
    fitted, new = model(), frame("new")[1:2]
    return lambda: fitted.predict(new)


def predict_known():
    fitted = model()
    return lambda: fitted.predict()["prediction"]


def probabilities():
    fitted, new = model(), frame("new")
    return lambda: fitted.probabilities(new)


def transform():
    fitted, known = model(), frame("plain")
    return lambda: fitted.transform(known)


def neighbors():
    known, new = frame("plain"), frame("new")
    return lambda: nearkin.fit(known).neighbors(new, NEIGHBOURS)


def explain():
    fitted, new = model(), frame("new")[:10]
    return lambda: [why.neighbors for why in fitted.explain(new)]


def inspect():
    return model().inspect


def add():
    fitted, more, new = model(), frame("more"), frame("new")[:1]
    return lambda: (fitted.add(more), fitted.predict(new))


def save():
    fitted = model()
    return lambda: fitted.save("out.nearkin")


def load():
    new = frame("new")[:1]
    return lambda: nearkin.load("model.nearkin").predict(new)


def evaluate():
    known = frame("known")
    return lambda: nearkin.evaluate(known, "sale").scores["accuracy"]


def pairs(table="twice"):
    rows = frame(table)
    return lambda: nearkin.pairs(rows, top=TOP)


def pairs_text():
    return pairs("contacts")


def impute():
    rows = frame("plain")
    return lambda: nearkin.impute(rows)


def outliers():
    rows = frame("spoilt")
    return lambda: nearkin.outliers(rows)["score"]


def report():
    known, new = frame("known"), frame("new")[:100]
    return lambda: nearkin.report(known, "sale", new, "out.html")


report_scored = report


def index_search():
    vectors, queries = array("vectors"), array("queries")
    return lambda: nearkin.Index(vectors).search(queries, 10)


def index_within():
    vectors, queries, radius = array("vectors"), array("queries"), float(array("radius"))
    return lambda: nearkin.Index(vectors).within(queries, radius)


def index_pairs():
    vectors = array("vectors")
    return lambda: nearkin.Index(vectors).pairs(TOP)


def drop_in():
    from nearkin.sklearn import KNeighborsClassifier

    vectors, labels, queries = array("vectors"), array("labels"), array("queries")
    return lambda: KNeighborsClassifier(n_jobs=-1).fit(vectors, labels).predict(queries)


def estimator():
    from nearkin.sklearn import NearkinClassifier

    known, labels, new = frame("plain"), frame("known")["sale"], frame("new")
    return lambda: NearkinClassifier().fit(known, labels).predict(new)


if __name__ == "__main__":
    logging.getLogger("nearkin").setLevel(logging.ERROR)
    serve(globals())

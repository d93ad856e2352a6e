import numpy as np
import pytest

import nearkin


@pytest.fixture(scope="module")
def shapes(examples):
    return nearkin.fit(examples / "shapes.csv", "shape", scale="none", k=5)


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_the_map_joins_a_row_to_its_neighbours(shapes, examples):
    figure = nearkin.plot.map(shapes, examples / "new_shapes.csv", row=1, k=3)
    assert len(figure.axes[0].lines) == 3
    assert sum(len(marks.get_offsets()) for marks in figure.axes[0].collections) == 80 + 1
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert not nearkin.plot.map(shapes).axes[0].lines


def test_errors_and_importance_are_those_of_inspect(house_model):
    inspection = house_model.inspect()
    assert np.array_equal(nearkin.plot.errors(house_model).axes[0].lines[0].get_xydata(), inspection.errors.to_numpy())
    bars = nearkin.plot.importance(house_model).axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx(inspection.columns["importance"].to_list())
    assert "raw numbers" in texts(nearkin.plot.scaling(house_model))


def test_the_confusion_matrix_has_the_evaluations_counts(shapes):
    evaluation = nearkin.evaluate(shapes)
    counts = [int(text) for text in texts(nearkin.plot.confusion(evaluation)) if text.isdigit()]
    assert counts == evaluation.confusion[:, 1:].to_numpy().ravel().tolist()


def test_predictions_run_across(houses):
    evaluation = nearkin.evaluate(houses, "price", scale="standard")
    dots = nearkin.plot.predictions(evaluation).axes[0].lines[0].get_xydata()
    assert sorted(map(tuple, dots)) == sorted(evaluation.predictions["prediction", "actual"].rows())


@pytest.mark.parametrize(
    ("draw", "said"),
    [
        (lambda model: nearkin.plot.predictions(model), "use nearkin.plot.confusion"),
        (lambda model: nearkin.plot.map(model, row=80), "no row 80"),
        (lambda model: nearkin.plot.map(model, k=81), "only 80 known rows"),
        (lambda model: nearkin.plot.errors("shapes.csv"), "nearkin.fit"),
    ],
)
def test_a_wrong_request_says_the_way_out(shapes, draw, said):
    with pytest.raises(nearkin.NearkinError, match=said):
        draw(shapes)


def test_a_notebook_shows_users_text_as_text():
    model = nearkin.fit({"<i>": [1, 2, 4, 8], "<b>": ["<u>", "<u>", "&", "&"]}, "<b>")
    for result in (model, model.explain([{"<i>": 1}])[0], nearkin.evaluate(model)):
        html = result._repr_html_()
        assert "<table" in html
        assert "&lt;b&gt;" in html
        assert "<i>" not in html
        assert "<u>" not in html

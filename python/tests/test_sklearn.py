import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import pymillrace as mr
from pymillrace import ops
from pymillrace.sklearn import Transformer


@pytest.fixture
def frame(table):
    return table.select(["item", "price"]).to_pandas()


def transformer():
    return Transformer((["item"] >> ops.OneHot(max_size=20)) + (["price"] >> ops.FillMean() >> ops.NormalizeMinMax()))


def test_cross_validation_gives_what_scikit_learns_own_steps_do(frame):
    y = (frame["item"] % 2 == 0) ^ (frame["price"] > 80)
    theirs = make_column_transformer(
        (OneHotEncoder(), ["item"]), (make_pipeline(SimpleImputer(), MinMaxScaler()), ["price"])
    )
    found, wanted = (
        cross_val_predict(make_pipeline(step, LogisticRegression(tol=1e-8)), frame, y, cv=3, method="predict_proba")
        for step in [transformer(), theirs]
    )
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_it_clones_pickles_and_names_its_outputs(frame):
    fitted = transformer().set_output(transform="pandas").fit(frame)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(frame)
    result = fitted.transform(frame)
    assert (result["item_7"] == (frame["item"] == 7)).all()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).transform(frame), result)


def test_a_matrix_has_columns_by_position():
    result = Transformer(["x1"] >> ops.FillMissing(9)).fit_transform([["a", 1.0], ["b", np.nan]])
    assert result.tolist() == [[1], [9]]


def test_a_later_matrix_has_the_columns_of_the_fit(frame):
    fitted = Transformer(["price"] >> ops.FillMissing(9)).fit(frame)
    assert fitted.transform([[1, 2.0], [3, np.nan]]).tolist() == [[2], [9]]
    with pytest.raises(mr.MillraceError, match="X has 3 columns, but had 2"):
        fitted.transform(np.ones((1, 3)))


def test_an_output_that_holds_the_target_is_left_out_with_a_warning():
    step = Transformer((["*"] >> ops.Stack(name="all")) + ["a"], target="y")
    with pytest.warns(mr.MillraceWarning, match="'all'.* from the target"):
        assert step.fit_transform({"a": [5, 6]}, [0, 1]).tolist() == [[5], [6]]
    with pytest.raises(mr.MillraceError, match="y has 1 values, but X has 2 rows"):
        step.fit({"a": [5, 6]}, [0])


def test_no_row_sees_its_own_target():
    X, y = pd.DataFrame({"id": range(200)}), np.arange(200) % 2
    encoder = Transformer((["id"] >> ops.TargetEncoding("y", p_smooth=1)) + ["*"], target="y")
    assert len(set(encoder.fit_transform(X, y)[:, 0])) <= 3
    assert encoder.get_feature_names_out().tolist() == ["TE_id_y", "id"]
    assert encoder.transform(X[:2])[:, 0].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("branch", "message"),
    [
        (["a"] >> ops.Filter("a > 1"), "Filter.* changes them"),
        (["a"] >> ops.Sort("a"), "Sort.* changes them"),
        (["l"], "vary in length"),
    ],
)
def test_what_fits_no_pipeline_is_refused(branch, message):
    with pytest.raises(mr.MillraceError, match=message):
        Transformer(branch).fit({"a": [2, 1], "l": [[1], []]})

"""A data frame's columns are matched to a fit by name, or refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import entroscale as es
from entroscale import DivisiveNormalization, MultivariateT, RadialGaussianization
from entroscale.radial import compare_transforms
from tests.radial import oracle

ROWS = oracle.sample_t(500, 4, 4)[0]
FRAME = pd.DataFrame(ROWS, columns=list("abcd"))
TURNED = FRAME[list("cadb")]
MODEL = MultivariateT.fit(FRAME)
both_kinds = pytest.mark.parametrize("kind", [DivisiveNormalization, RadialGaussianization])


@pytest.mark.parametrize(
    "use",
    [
        MultivariateT.logpdf,
        MultivariateT.pdf,
        MultivariateT.latent_scale,
        lambda model, X: model.scale_posterior(X).mean(),
        lambda model, X: model.conditional_variance(X, 1),
        lambda model, X: compare_transforms(X, model).optimal,
    ],
)
def test_a_model_matches_columns_by_name(use, tmp_path):
    es.save(MODEL, tmp_path / "model.npz")
    for model in MODEL, es.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(MODEL)):
        assert_array_equal(use(model, TURNED), use(MultivariateT.fit(ROWS), ROWS))
        with pytest.raises(ValueError, match="lacks 'a' and has the unknown 'z'"):
            use(model, FRAME.rename(columns={"a": "z"}))


def test_one_row_of_a_frame_and_the_laws_of_some_columns():
    assert MODEL.logpdf(TURNED.iloc[0]) == MODEL.logpdf(ROWS[0])
    marginal = MODEL.marginal([2, 0])
    assert_array_equal(marginal.logpdf(FRAME[["a", "c"]]), marginal.logpdf(ROWS[:, [2, 0]]))
    conditional = MODEL.conditional([2, 0], FRAME[["a", "c"]].iloc[0])
    assert conditional.feature_names == ["b", "d"]
    assert_array_equal(conditional.loc, MODEL.conditional([2, 0], ROWS[0, [2, 0]]).loc)
    assert MODEL.marginal(1).logpdf(FRAME["b"]).shape == (500,)


def test_a_shape_that_is_a_frame_names_the_columns():
    model = MultivariateT(TURNED.mean(), FRAME.cov(), 4)
    expected = MultivariateT(ROWS.mean(axis=0), np.cov(ROWS.T), 4).logpdf(ROWS)
    assert_allclose(model.logpdf(TURNED), expected)
    assert MultivariateT.fit_isotropic(FRAME).feature_names == list("abcd")


@both_kinds
def test_names_pass_between_a_model_and_a_transformer(kind):
    fitted, adopted = kind().fit(FRAME), kind().use_model(MODEL)
    state = fitted.to_state()
    del state["model"]["feature_names"]  # A file may have only the transformer's own names.
    for transformer in fitted, adopted, kind.from_state(state):
        assert_array_equal(transformer.model_.logpdf(TURNED), MODEL.logpdf(ROWS))
        for method in transformer.transform, transformer.log_det_jacobian:
            with pytest.raises(ValueError, match="same order"):
                method(TURNED)
        with pytest.raises(ValueError, match="same order"):
            transformer.inverse_transform(TURNED / 1e3)
        with pytest.raises(ValueError, match="same order"):
            es.dependence_reduction(TURNED, transformer)


@pytest.mark.filterwarnings("ignore:X has feature names")
@both_kinds
def test_columns_labelled_by_numbers_which_scikit_learn_ignores(kind):
    frame = pd.DataFrame(ROWS, columns=[2021, 2022, 2023, 2024])
    fitted, turned = kind().fit(frame), frame.iloc[:, ::-1]
    assert_array_equal(fitted.transform(turned), fitted.transform(ROWS))
    assert es.dependence_reduction(turned, fitted) == es.dependence_reduction(ROWS, fitted)
    coded = pd.DataFrame(fitted.transform(ROWS), columns=frame.columns)
    assert_allclose(fitted.inverse_transform(coded.iloc[:, ::-1]), ROWS)
    fitted.set_output(transform="pandas")
    assert_allclose(fitted.inverse_transform(fitted.transform(frame)), ROWS)


def test_one_given_value_is_matched_by_name_too():
    given = MODEL.conditional(["a"], pd.Series({"a": 2.0}))
    assert_array_equal(given.loc, MODEL.conditional(["a"], [2.0]).loc)
    with pytest.raises(ValueError, match="lacks 'a'"):
        MODEL.conditional(["a"], pd.Series({"b": 2.0}))

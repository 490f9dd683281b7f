"""Every way of holding the same numbers gives the same answer, and leaves them as they were."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import likeliest as lk

X = np.array([1.0, 2, 2, 3, 4, 5, 3, 41, 44, 47, 45, 50, 43])
W = np.array([1.0, 2, 0, 3, 1, 1, 2, 1, 2, 1, 1, 3, 1])
FLAGS = np.arange(len(X)) % 3 == 0
ROWS = np.c_[X, X[::-1] % 7 + W]
COLUMNS = {"x": X, "w": W, "size": W + 1, "open": FLAGS, "top": X + 2}


class Tensor:
    """Like a tensor that tracks gradients: it converts only once it is detached."""

    def __init__(self, values, is_detached=False):
        self.values, self.is_detached = values, is_detached

    def detach(self):
        return Tensor(self.values, is_detached=True)

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.values.itemsize

    def float(self):
        return Tensor(self.values.astype(np.float32), self.is_detached)

    def __array__(self, dtype=None, copy=None):
        if not self.is_detached:
            raise RuntimeError("a tensor that requires grad cannot be converted")
        return self.values


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)


DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "g", ">f8", ">f4", ">i8", "O"]
ARRAYS = {
    **{kind: lambda x, kind=kind: x.astype(kind) for kind in DTYPES},
    "list": lambda x: x.tolist(),
    "tuple": lambda x: tuple(x.astype(int).tolist()),
    "strided": lambda x: np.repeat(x, 3, axis=-1)[..., ::3],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": lambda x: np.ma.array(x, mask=False),
    "tensor": Tensor,
    "half tensor": lambda x: Tensor(x.astype(np.float16)),
}
VECTORS = {
    **ARRAYS,
    "pandas": lambda x: pd.Series(x, index=np.arange(len(x))[::-1]),
    "pandas index": pd.Index,
    "pandas array": lambda x: pd.array(x, dtype="Int32"),
    "pandas nullable": lambda x: pd.Series(x, dtype="Float64"),
    "pandas arrow": lambda x: pd.Series(x, dtype="int64[pyarrow]"),
    "pandas object": lambda x: pd.Series(x, dtype=object),
    "polars": pl.Series,
    "polars narrow": lambda x: pl.Series(x).cast(pl.UInt8),
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([x[:4], x[4:]]),
}
FRAMES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}
MATRICES = {
    **ARRAYS,
    **{name: lambda x, make=make: make({"a": x[:, 0], "b": x[:, 1]}) for name, make in FRAMES.items()},
}
WITH_A_GAP = {
    "nan": [1.0, np.nan, 4.0, 7.0],
    "none": [1, None, 4, 7],
    "masked": np.ma.array([1, 99, 4, 7], mask=[0, 1, 0, 0]),
    "pandas nullable": pd.Series([1, None, 4, 7], dtype="Int64"),
    "pandas arrow": pd.Series([1, None, 4, 7], dtype="double[pyarrow]"),
    "pandas object": pd.Series([1, pd.NA, 4, 7], dtype=object),
    "polars": pl.Series([1, None, 4, 7]),
    "arrow": pa.array([1, None, 4, 7]),
}


def each(table):
    return pytest.mark.parametrize("form", table.values(), ids=table)


def assert_same_fit(got, wanted):
    assert got.loglik == pytest.approx(wanted.loglik, rel=1e-11)
    assert got.n == wanted.n
    for name, value in wanted.params.items():
        assert_allclose(got.params[name], value, rtol=1e-7)


@each(VECTORS)
def test_fits_read_any_vector(form):
    assert lk.fit(lk.Normal(), form(X)).params == pytest.approx({"mu": X.mean(), "sigma": X.std()}, rel=1e-13)
    for model in (lk.Gamma(), lk.Laplace(), lk.Categorical(), lk.Mixture(lk.Normal(), k=2)):
        assert_same_fit(lk.fit(model, form(X)), lk.fit(model, X))


@each(VECTORS)
def test_weights_slots_and_bounds_read_any_vector(form):
    fit = lk.fit(lk.Poisson(exposure=form(W + 1)), X, weights=form(W))
    assert fit.params["rate"] == pytest.approx(W @ X / (W @ (W + 1)), rel=1e-12)
    fit = lk.fit(lk.Exponential(), lk.Censored.right(form(X), censored=form(FLAGS * 1.0)))
    assert fit.params["rate"] == pytest.approx((~FLAGS).sum() / X.sum(), rel=1e-8)
    for model in (lk.Normal(), lk.Mixture(lk.Normal(), k=2)):
        got = lk.fit(model, lk.Censored(form(X), form(X + 1)), weights=form(W))
        assert_same_fit(got, lk.fit(model, lk.Censored(X, X + 1), weights=W))


@each(VECTORS)
def test_grids_and_densities_read_any_vector(form):
    grid = lk.grid(lk.Cauchy(scale=2), form(X), {"loc": form(np.arange(1.0, 9))}, weights=form(W))
    assert_allclose(grid.loglik, stats.cauchy.logpdf(X, np.arange(1, 9)[:, None], 2) @ W, rtol=1e-12)
    assert_allclose(lk.Gamma(2, rate=0.1).logpdf(form(X)), stats.gamma.logpdf(X, 2, scale=10), rtol=1e-12)
    assert_allclose(lk.Normal(form(X), 9).cdf(form(W)), stats.norm.cdf(W, X, 9), rtol=1e-12)
    mixture = lk.Mixture([lk.Normal(3, 2), lk.Normal(45, 3)], weights=[0.25, 0.75])
    wanted = 0.25 * stats.norm.pdf(X, 3, 2) + 0.75 * stats.norm.pdf(X, 45, 3)
    assert_allclose(mixture.pdf(form(X)), wanted, rtol=1e-12)
    assert_array_equal(mixture.predict(form(X)), X > 20)


@each(MATRICES)
def test_vector_models_read_any_matrix(form):
    fit = lk.fit(lk.MultivariateNormal(), form(ROWS))
    assert_allclose(fit.params["cov"], np.cov(ROWS.T, bias=True), rtol=1e-12)
    wanted = stats.multivariate_normal.logpdf(ROWS, ROWS.mean(0), np.cov(ROWS.T, bias=True))
    assert_allclose(fit.dist.logpdf(form(ROWS)), wanted, rtol=1e-12)
    model = lk.Mixture(lk.MultivariateNormal(structure="diag"), k=2)
    assert_same_fit(lk.fit(model, form(ROWS)), lk.fit(model, ROWS))
    wanted = stats.poisson.logpmf(ROWS, ROWS.mean(0)).sum()
    assert lk.fit(lk.Independent(lk.Poisson()), form(ROWS)).loglik == pytest.approx(wanted)
    assert_allclose(lk.fit(lk.Multinomial(), form(ROWS)).params["probs"], ROWS.sum(0) / ROWS.sum())


@pytest.mark.parametrize(
    "form", [np.array, list, pd.Series, pl.Series, pa.array, lambda x: pd.Series(x, dtype="boolean")]
)
def test_booleans_count_as_zero_and_one(form):
    assert lk.fit(lk.Bernoulli(), form(FLAGS)).params["p"] == pytest.approx(5 / 13)
    assert lk.fit(lk.Normal(), X, weights=form(FLAGS)).params["mu"] == pytest.approx(X[FLAGS].mean())


@each(WITH_A_GAP)
def test_every_kind_of_null_is_a_missing_cell(form):
    with pytest.raises(lk.DataError, match=r"x\[1\].*nan_policy"):
        lk.fit(lk.Normal(), form)
    fit = lk.fit(lk.Normal(), form, nan_policy="omit")
    assert (fit.params["mu"], fit.n) == (pytest.approx(4), 3)
    assert lk.fit(lk.Categorical(), form, nan_policy="omit").dist.labels == (1, 4, 7)
    assert_array_equal(np.isnan(fit.dist.logpdf(form)), [False, True, False, False])


@each(FRAMES)
def test_names_stand_for_columns_of_data(form):
    data = form(COLUMNS)
    fit = lk.fit(lk.Poisson(exposure="size"), "x", weights="w", data=data)
    assert fit.params["rate"] == pytest.approx(W @ X / (W @ (W + 1)))
    fit = lk.fit(lk.Exponential(), lk.Censored.right("x", censored="open"), data=data)
    assert fit.params["rate"] == pytest.approx((~FLAGS).sum() / X.sum())
    fit = lk.fit(lk.Truncated(lk.Exponential(), low="w"), "x", data=data)
    assert fit.params["rate"] == pytest.approx(1 / (X - W).mean())
    fit = lk.fit(lk.MultivariateNormal(), ["w", "x"], data=data)
    assert_allclose(fit.params["mean"], [W.mean(), X.mean()])
    got = lk.fit(lk.Mixture(lk.Normal(), k=2), lk.Censored("x", "top"), weights="w", data=data)
    assert_same_fit(got, lk.fit(lk.Mixture(lk.Normal(), k=2), lk.Censored(X, X + 2), weights=W))
    got = lk.fit(lk.Mixture(lk.Poisson(exposure="size"), k=2), "x", data=data)
    assert_same_fit(got, lk.fit(lk.Mixture(lk.Poisson(exposure=W + 1), k=2), X))


@each(FRAMES)
def test_a_fitted_model_matches_a_frames_columns_by_name(form):
    dist = lk.fit(lk.MultivariateNormal(), form({"a": X, "b": W})).dist
    assert_allclose(dist.logpdf(form({"c": W, "b": W, "a": X})), dist.logpdf(np.c_[X, W]))


@pytest.mark.parametrize("model", [lk.Normal(), lk.Categorical(), lk.Mixture(lk.Normal(), k=2)], ids=repr)
@pytest.mark.parametrize(
    "column", [X[:, None], X[:, None].tolist(), pd.DataFrame({"a": X}), pl.DataFrame({"a": X})], ids=type
)
def test_a_matrix_with_one_column_is_that_column(model, column):
    assert_same_fit(lk.fit(model, column), lk.fit(model, X))


def test_a_range_is_a_vector():
    assert lk.fit(lk.Poisson(), range(5)).params == {"rate": 2}


@pytest.mark.parametrize(
    "model",
    [lk.Laplace(), lk.Cauchy(), lk.Weibull(), lk.Categorical(), lk.Mixture(lk.Laplace(), k=2)],
    ids=repr,
)
def test_the_callers_data_never_change(model):
    x, weights = np.r_[X[::-1], np.nan], np.r_[W, 1]
    fit = lk.fit(model, x, weights=weights, nan_policy="omit")
    fit.summary(), fit.dist.logpdf(x), fit.interval(fit.names[0], method="wald")
    assert_array_equal(x, np.r_[X[::-1], np.nan])
    assert_array_equal(weights, np.r_[W, 1])
    assert x.flags.writeable


def test_a_model_keeps_its_own_copy_of_a_slot():
    mu = np.zeros(3)
    dist = lk.Normal(mu, 1)
    mu += 5
    assert_array_equal(dist.mean(), [0, 0, 0])


READERS = {
    "interval": (lk.Gamma(), X, lambda fit: fit.interval("shape")),
    "interval of a function": (lk.Normal(), X, lambda fit: fit.interval(lambda d: d.ppf(0.9))),
    "posterior": (lk.Poisson(rate=lk.Gamma(2, rate=1)), X, lambda fit: fit.posterior),
    "mixture interval": (lk.Mixture(lk.Normal(), k=2), X, lambda fit: fit.interval("0.mu")),
    "mixture stderr": (lk.Mixture(lk.Normal(), k=2), X, lambda fit: fit.stderr),
    "vector interval": (lk.MultivariateNormal(), ROWS, lambda fit: fit.interval("mean")),
    "column interval": (lk.Independent(lk.Normal()), ROWS, lambda fit: fit.interval("0.mu")),
}


@each(READERS)
@pytest.mark.parametrize("changed", ["x", "weights"])
def test_a_reused_buffer_is_noticed(form, changed):
    model, x, read = form
    arguments = {"x": x.copy(), "weights": W.copy()}
    fit = lk.fit(model, **arguments)
    arguments[changed][0] += 1
    with pytest.raises(lk.DataError, match="changed"):
        read(fit)


@pytest.mark.parametrize("form", [list, lambda x: x.astype(np.int32), lambda x: x.astype(np.int64)])
@pytest.mark.parametrize(
    "model", [lk.Poisson(rate=lk.Gamma(2, rate=1)), lk.Categorical(lk.Dirichlet([2, 2, 2]))], ids=repr
)
def test_a_posterior_never_comes_from_rows_that_were_not_fitted(form, model):
    x = form(np.array([0, 1, 2, 2]))
    fit = lk.fit(model, x)
    before = lk.fit(model, [0, 1, 2, 2]).posterior
    x[0] = 2
    try:
        outcome = fit.posterior
    except lk.DataError as error:
        outcome = error
    assert outcome == before or "changed" in str(outcome)


@pytest.mark.parametrize(
    "x", [[1.0, 2.0, 6.0], [1, 2, 6], [1, 2.0, 6], [1.0, 2, 6], [True, 2, 6], [-(2**70), 9, 2**70]]
)
def test_lists_of_any_numbers(x):
    assert lk.fit(lk.Laplace(), x).params["loc"] == x[1]


@pytest.mark.parametrize(
    "rows",
    [
        [[1.0, 2.0], [3.5, 4.0]],
        [[1, 2], [3, 4]],
        [[1, 2.5], [3.0, 4]],
        [[1.0, 2.0], (3.0, 4.0)],
        [[1.0], [True]],
        ((1, 2), (3, 4)),
        [(1.5, 2), (3.0, np.float64(4))],
    ],
    ids=repr,
)
def test_nested_lists_are_read_as_numpy_reads_them(rows):
    assert lk.Normal(0, 1).logpdf(rows).tolist() == lk.Normal(0, 1).logpdf(np.array(rows, float)).tolist()


@pytest.mark.parametrize(
    "rows", [[[1.0, 2.0], [3.0]], [[1.0], [2.0, 3.0]], [[1.0], 2.0], [(1.0,), (2.0, 3.0)]], ids=repr
)
def test_ragged_lists_are_refused(rows):
    with pytest.raises(lk.DataError, match="rectangular"):
        lk.Normal(0, 1).logpdf(rows)


@pytest.mark.parametrize("odd", [3, 0.0, 5000, 2**32 + 3, 2.0**52 + 3, 1e17])
def test_one_odd_row_among_many_small_counts_is_counted(odd):
    x = np.random.default_rng(2).poisson(4, 70_001).astype(type(odd))
    x[12_345] = odd
    assert_allclose(lk.fit(lk.Poisson(), x).params["rate"], x.mean(), rtol=1e-14)


@pytest.mark.parametrize("odd", [-1, 2.5, 1e-300, -(2.0**32), np.nan, np.inf, 21])
def test_one_bad_row_among_many_small_counts_is_named(odd):
    x = np.random.default_rng(2).binomial(20, 0.3, 70_001).astype(float)
    x[12_345] = odd
    with pytest.raises(lk.DataError, match=r"x\[12345\]"):
        lk.fit(lk.Binomial(20), x)


@pytest.mark.parametrize("hold", [list, lambda cells: np.array(cells, object)])
@pytest.mark.parametrize("null", [None, np.nan, pd.NA, np.float32("nan")])
def test_mixed_numbers_and_nulls_are_read_by_value(hold, null):
    cells = [1, 2.5, null, True, np.float64(4), 2**70]
    want = -np.abs([1, 2.5, np.nan, 1, 4, 2.0**70]) - np.log(2)
    assert_allclose(lk.Laplace(0, 1).logpdf(hold(cells)), want, rtol=1e-15)
    assert_allclose(lk.Laplace(0, 1).logpdf(hold([cells[:3], cells[3:]])), want.reshape(2, 3), rtol=1e-15)
    with pytest.raises(lk.DataError, match=r"x\[1, 0\] is 1000"):
        lk.Laplace(0, 1).logpdf(hold([[1.0, null], [10**400, 2]]))


@pytest.mark.parametrize(
    "narrow",
    [np.bool_, np.uint8, np.int32, lambda x: (255 * x).astype(np.uint8).view(bool)],
    ids=["bool", "uint8", "int32", "bool stored as 255"],
)
@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[::-1, ::2][::-1]]
)
def test_narrow_flags_are_read_as_numbers(narrow, layout):
    flags, y = np.random.default_rng(0).integers(2, size=(300, 5)), np.arange(300) % 2
    x, model = layout(narrow(flags)), lk.Independent(lk.Bernoulli())
    assert_allclose(list(lk.fit(model, x).params.values()), flags.mean(axis=0))
    assert_allclose(lk.fit(lk.MultivariateNormal(), x).params["cov"], np.cov(flags.T, ddof=0))
    ones = flags[:, 0].sum()
    assert lk.fit(lk.Bernoulli(lk.Beta(1, 1)), x[:, 0]).posterior == lk.Beta(1 + ones, 301 - ones)
    by_group = lk.fit_groups(lk.Bernoulli(lk.Beta(1, 1)), x[:, 0], by=y).posterior.params["b"]
    assert_array_equal(by_group, 151 - np.bincount(y, flags[:, 0]))
    classifier, plain = (lk.fit_classifier(model, own, y) for own in (x, flags.astype(float)))
    assert_array_equal(classifier.predict_proba(x), plain.predict_proba(flags))

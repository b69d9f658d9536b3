"""The t model and its transforms, beside studenttmixture, SciPy and plain NumPy."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks.harness import Case, Peer

DF = 4.0
CONSTANT = 3.0


def parameters(d):
    rng = np.random.default_rng(0)
    mixing = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
    return rng.normal(size=d), mixing.T @ mixing


def t_rows(n, d, dtype=np.float64):
    return es.MultivariateT(*parameters(d), DF).rvs(n, 0).astype(dtype, copy=False)


def our_fit(rows):
    model = es.MultivariateT.fit(rows)
    return model.loc, model.shape, model.df


def peer_fit(rows):
    from studenttmixture import EMStudentMixture

    peer = EMStudentMixture(n_components=1, fixed_df=False)
    peer.fit(rows)
    return peer.location_[0], peer.scale_[..., 0], peer.df_[0]


def fits_agree(rows, ours, theirs):
    from scipy.stats import multivariate_t

    gain = np.mean(multivariate_t(*ours).logpdf(rows) - multivariate_t(*theirs).logpdf(rows))
    assert gain > -1e-9, f"our log likelihood is {-gain:.1e} a row lower"
    return f"df {ours[2]:.3f} and {theirs[2]:.3f}; our log likelihood is {gain:.0e} a row higher"


def with_parameters(load, *arguments):
    rows = load(*arguments)
    return rows, *parameters(rows.shape[1])


def first_of_job(job):
    return job[0][:3000], *job[1:]


def our_density(job):
    rows, loc, shape = job
    return es.MultivariateT(loc, shape, DF).logpdf(rows)


def scipy_density(job):
    from scipy.stats import multivariate_t

    rows, loc, shape = job
    return multivariate_t(loc, shape, DF).logpdf(rows)


def our_sample(job):
    rows, loc, shape = job
    return es.MultivariateT(loc, shape, DF).rvs(len(rows), 0)[:1]


def scipy_sample(job):
    from scipy.stats import multivariate_t

    rows, loc, shape = job
    return multivariate_t(loc, shape, DF).rvs(len(rows), np.random.default_rng(0))[:1]


def with_transformer(transformer, *arguments):
    rows = t_rows(*arguments)
    return rows, transformer.fit(rows[:20_000])


def some(rows):
    """Keep a large result from crossing between processes, which would take longer than the job."""
    return rows[:: max(1, len(rows) // 1000)]


def our_transform(job):
    rows, transformer = job
    return some(transformer.transform(rows))


def numpy_divide(job):
    rows, _ = job
    return some(rows / np.sqrt(CONSTANT + np.einsum("ij,ij->i", rows, rows))[:, None])


def numpy_one_liner(job):
    rows, _ = job
    return some(rows / np.sqrt(CONSTANT + (rows**2).sum(axis=1, keepdims=True)))


def numpy_whiten_and_divide(job):
    rows, dn = job
    white = (rows - dn.mean_) @ dn.whitening_
    white /= np.sqrt(dn.alpha_ + np.einsum("ij,ij->i", white, white))[:, None]
    return some(white)


def scipy_gaussianize(job):
    from scipy import special

    rows, rg = job
    df, d = rg.model_.df, rows.shape[1]
    white = (rows - rg.mean_) @ rg.whitening_
    squares = np.einsum("ij,ij->i", white, white)
    gaussian = special.chdtri(d, special.betainc(df / 2, d / 2, df / (df + squares)))
    white *= np.sqrt(gaussian / squares)[:, None]
    return some(white)


def numpy_copy(job):
    return some(job[0].copy())


def values_agree(_, ours, theirs):
    error = abs(ours - theirs).max() / abs(theirs).max()
    assert error < 1e-9, f"they differ by {error:.0e}"
    return f"within {error:.0e}"


def fit_case(n, d, floor=1):
    peers = [Peer("studenttmixture", peer_fit, floor)]
    return Case(f"t fit, {n:,}×{d}", partial(t_rows, n, d), our_fit, peers, fits_agree)


def density_case(n, d, floor=1):
    load = partial(with_parameters, t_rows, n, d)
    peers = [Peer("SciPy", scipy_density, floor)]
    return Case(f"t log density, {n:,}×{d}", load, our_density, peers, values_agree, first_of_job)


def transform_case(name, transformer, n, d, peers, agree=values_agree):
    load = partial(with_transformer, transformer, n, d)
    return Case(f"{name}, {n:,}×{d}", load, our_transform, peers, agree, first_of_job)


PLAIN = es.DivisiveNormalization(CONSTANT, whiten=False)
CASES = [
    fit_case(200_000, 64, floor=3),
    fit_case(200, 4),
    fit_case(500_000, 2),
    fit_case(10_000, 500),
    density_case(200_000, 64, floor=2),
    density_case(100, 4),
    density_case(1_000_000, 2),
    density_case(10_000, 1000),
    Case(
        "t samples, 200,000×64",
        partial(with_parameters, t_rows, 200_000, 64),
        our_sample,
        [Peer("SciPy", scipy_sample)],
        warm_up=first_of_job,
    ),
    transform_case(
        "DN without whitening",
        PLAIN,
        1_000_000,
        64,
        [Peer("the NumPy one-liner", numpy_one_liner, 2), Peer("NumPy with einsum", numpy_divide)],
    ),
    transform_case(
        "DN beside a copy", PLAIN, 1_000_000, 64, [Peer("NumPy's copy", numpy_copy, 0.5)], None
    ),
    transform_case(
        "DN with whitening",
        es.DivisiveNormalization(),
        1_000_000,
        64,
        [Peer("NumPy", numpy_whiten_and_divide)],
    ),
    transform_case(
        "Radial Gaussianization",
        es.RadialGaussianization(),
        1_000_000,
        16,
        [Peer("NumPy and SciPy", scipy_gaussianize)],
    ),
]

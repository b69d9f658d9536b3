"""The paper's formulas as printed, in 60 digits, and samples that owe nothing to our code."""

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 60


def sample_t(n, d, df, seed=0):
    """Give rows of a t with a random centre and shape, then that centre and shape."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
    loc = rng.normal(size=d)
    rows = rng.normal(size=(n, d)) @ mixing / np.sqrt(rng.chisquare(df, (n, 1)) / df)
    return loc + rows, loc, mixing.T @ mixing


def t_logpdf(square, alpha, beta, d):
    square, alpha, beta, h = mp.mpf(square), mp.mpf(alpha), mp.mpf(beta), mp.mpf(d) / 2
    constant = beta * mp.log(alpha) + mp.loggamma(beta + h) - mp.loggamma(beta) - h * mp.log(mp.pi)
    return constant - (beta + h) * mp.log(alpha + square)


def t_entropy(alpha, beta, d):
    beta, h = mp.mpf(beta), mp.mpf(d) / 2
    gap = mp.digamma(beta + h) - mp.digamma(beta)
    return h * mp.log(alpha * mp.pi) + mp.loggamma(beta) - mp.loggamma(beta + h) + (beta + h) * gap


def tau_entropy(beta, d):
    beta, h = mp.mpf(beta), mp.mpf(d) / 2
    gap = mp.digamma(beta + h) - mp.digamma(beta)
    return h * mp.log(mp.pi) + mp.loggamma(beta) - mp.loggamma(beta + h) + (beta - 1) * gap


def t_information(beta, d):
    return d * t_entropy(1, beta, 1) - t_entropy(1, beta, d)


def tau_information(beta, d):
    return d * tau_entropy(mp.mpf(beta) + mp.mpf(d - 1) / 2, 1) - tau_entropy(beta, d)


def numerical_log_det(transform, row, basis=None):
    """Give the log of the factor by which a map grows volumes along `basis`, by differences."""
    steps = 1e-5 * (np.eye(len(row)) if basis is None else basis)
    jacobian = (transform(row + steps) - transform(row - steps)) / 2e-5
    return np.log(np.linalg.svd(jacobian, compute_uv=False)).sum()

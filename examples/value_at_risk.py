"""Test a portfolio's value at risk on days that the model has not seen.

    python examples/value_at_risk.py PRICES.csv [--output FOLDER]

The table has a column of dates, and one of prices for each stock. The manual uses the daily prices
of 20 stocks of the S&P 500 that ship with skfolio, as skfolio/datasets/data/sp500_dataset.csv.gz.
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import entroscale as es
from entroscale.radial import FitWarning

LEVELS = [0.01, 0.001]
DAYS_BETWEEN_FITS = 5
FIRST_DAY = 500
MODELS = {
    "Gaussian, 500 days": lambda past: es.MultivariateT.fit(past[-500:], df=np.inf),
    "t, 500 days": lambda past: es.MultivariateT.fit(past[-500:]),
    "t, 500 days, weights halving every 30": lambda past: es.MultivariateT.fit(
        past[-500:], sample_weight=0.5 ** (np.arange(500)[::-1] / 30)
    ),
    "t, 30 days": lambda past: es.MultivariateT.fit(past[-30:]),
    "t, 30 days, no shrinkage": lambda past: es.MultivariateT.fit(past[-30:], shrinkage=0),
}
GREY, BLUE, ORANGE = "#999999", "#0072B2", "#D55E00"


def forecasts(returns, weights, fit):
    """Give each later day's quantiles of the portfolio's return, from the days before it alone."""
    rows, days = returns.to_numpy(), range(FIRST_DAY, len(returns), DAYS_BETWEEN_FITS)
    # In a short window, a stock that seldom trades is nearly always 0, and is dithered.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        quantiles = [fit(rows[:day]).project(weights).ppf(LEVELS) for day in days]
    return pd.DataFrame(quantiles, returns.index[days], LEVELS).reindex(returns.index).ffill()


def draw(outcomes, limits, path):
    figure, panels = plt.subplots(len(limits), figsize=(9, 7), sharex=True, layout="constrained")
    for axes, (name, limit) in zip(panels, limits.items(), strict=True):
        breaches = outcomes[outcomes < limit]
        axes.plot(100 * outcomes, ".", color=GREY, markersize=1.5, label="a day's return")
        axes.plot(100 * limit, color=BLUE, linewidth=1, label="1% value at risk")
        axes.plot(100 * breaches, ".", color=ORANGE, markersize=4, label="a breach")
        share = len(breaches) / len(outcomes)
        axes.set_title(f"{name}: breached on {share:.1%} of days", loc="left")
        axes.set(ylabel="Return (%)", ylim=(100 * outcomes.min() - 1, 5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prices", type=Path)
    parser.add_argument("--output", type=Path, default=Path("docs/images"))
    arguments = parser.parse_args()

    prices = pd.read_csv(arguments.prices, index_col=0, parse_dates=True)
    returns = (prices / prices.shift() - 1)[1:]
    weights = np.full(returns.shape[1], 1 / returns.shape[1])
    outcomes = (returns @ weights)[FIRST_DAY:]
    limits = {name: forecasts(returns, weights, fit)[FIRST_DAY:] for name, fit in MODELS.items()}

    print(f"{len(outcomes):,} days\n\n| Model | Below its 1% | Below its 0.1% |\n|---|---|---|")
    for name, limit in limits.items():
        shares = " | ".join(f"{(outcomes < limit[level]).mean():.2%}" for level in LEVELS)
        print(f"| {name} | {shares} |")
    shown = {name: limits[name][LEVELS[0]] for name in list(MODELS)[:3]}
    draw(outcomes, shown, arguments.output / "value-at-risk.png")


if __name__ == "__main__":
    main()

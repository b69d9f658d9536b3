"""Draw the case for divisive normalization, from real photographs and speech.

    python examples/normalization.py [--speech FOLDER] [--output FOLDER]

The photographs ship with scikit-image. The speech is any folder of WAV files, and by default that
of Debian's pocketsphinx-testdata.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import soundfile
from scipy import stats
from skimage import color, data

import entroscale as es
from entroscale.radial import compare_transforms, optimal_ratio, residual_dependence
from entroscale.signals import image_blocks, sound_blocks

PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket"]
SPEECH = Path("/usr/share/pocketsphinx/test/data")
DRAWS = 100_000
TRANSFORMS = ["paper", "optimal", "gaussianization", "auto", "data_gaussianization"]
INK, BLUE, ORANGE, GREEN = "#333333", "#0072B2", "#D55E00", "#009E73"


def photographs():
    images = [getattr(data, name)() for name in PHOTOGRAPHS]
    return [np.rint(255 * color.rgb2gray(im)) if im.ndim == 3 else im for im in images]


def speech(folder):
    paths = sorted(folder.rglob("*.wav"))
    if not paths:
        raise SystemExit(f"No WAV files in {folder}: install pocketsphinx-testdata or use --speech")
    return [soundfile.read(path, dtype="int16")[0] for path in paths]


def rows_of(signals, cut, size):
    """Give blocks that are dithered by one step, less their mean and their last value."""
    rows = np.vstack(
        [blocks.rows[blocks.informative()] for blocks in (cut(s, size) for s in signals)]
    )
    rows += np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)
    return (rows - rows.mean(axis=1, keepdims=True))[:, :-1]


def whitened(rows):
    model = es.MultivariateT.fit(rows)
    return (rows - model.loc) @ model.whitening()[0], model


def draw_bow_tie(axes, rows, title):
    """Show the histogram of one coordinate for each value of the next, each scaled to its peak."""
    given, shown = rows[:, :-1].ravel(), rows[:, 1:].ravel()
    reach = np.quantile(abs(rows), 0.95)
    counts, edges, _ = np.histogram2d(given, shown, 41, [[-reach, reach]] * 2)
    extent = [-reach, reach] * 2
    peaks = counts.max(axis=1, keepdims=True)
    axes.imshow((counts / peaks).T, origin="lower", extent=extent, cmap="gray")
    columns = np.digitize(given, edges) - 1
    quartiles = [np.quantile(shown[columns == i], [0.25, 0.75]) for i in range(len(counts))]
    axes.plot((edges[1:] + edges[:-1]) / 2, quartiles, color="#F0A030", linewidth=1.2)
    axes.set(title=title, xlabel="one coordinate", xlim=extent[:2], ylim=extent[2:])


def bow_ties(sources):
    figure, grid = plt.subplots(2, 3, figsize=(9, 6.3), layout="constrained")
    for panels, (name, rows) in zip(grid, sources.items(), strict=True):
        white, model = whitened(rows)
        normalized = es.DivisiveNormalization().use_model(model).transform(rows)
        gaussianized = es.RadialGaussianization().use_model(model).transform(rows)
        draw_bow_tie(panels[0], white, f"{name}, whitened")
        draw_bow_tie(panels[1], normalized, "after DN")
        draw_bow_tie(panels[2], gaussianized, "after RG")
        panels[0].set_ylabel("the next coordinate, with its quartiles")
    return figure


def draw_histogram(axes, values, reach):
    counts, edges = np.histogram(values, 81, (-reach, reach))
    density = counts / (values.size * (edges[1] - edges[0]))
    axes.semilogy((edges[1:] + edges[:-1]) / 2, density, ".", color=INK, label="data")
    axes.set_ylim(density[density > 0].min() / 2, density.max() * 3)
    return np.linspace(-reach, reach, 801)


def marginals(sources):
    figure, grid = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    for (before, after), (name, rows) in zip(grid, sources.items(), strict=True):
        white, model = whitened(rows)
        x = draw_histogram(before, white, np.quantile(abs(white), 0.995))
        t = es.MultivariateT.isotropic(model.df, model.beta, 1)
        before.plot(x, t.pdf(x), color=BLUE, label=f"t, df = {model.df:.2f}")
        before.plot(x, stats.norm.pdf(x, scale=white.std()), "--", color=ORANGE, label="Gaussian")
        before.set(title=f"{name}, whitened", xlabel="one coordinate", ylabel="density")
        normalized = es.DivisiveNormalization("ml").use_model(model).transform(rows)
        y = draw_histogram(after, normalized, np.quantile(abs(normalized), 0.9999))
        after.plot(y, es.Tau(model.beta, model.dim).marginal().pdf(y), color=BLUE, label="τ model")
        after.set(title="after DN at the paper's constant", xlabel="one coordinate")
        before.legend(loc="upper left", fontsize="small")
        after.legend(loc="lower center", fontsize="small")
    return figure


def removed(rows):
    """Give nats per dimension beyond whitening, as measured and as the fitted model predicts."""
    found = compare_transforms(rows)
    beta, d = found.model.beta, found.model.dim
    measured = np.array([getattr(found, name) for name in TRANSFORMS]) - found.whitening
    left = [residual_dependence(beta, d, ratio) for ratio in (1, optimal_ratio(beta, d))]
    predicted = es.MultivariateT.isotropic(1, beta, d).multi_information() - np.array([*left, 0])
    return d, found.model.df, measured / d, predicted / d


def dependence(series):
    figure, panels = plt.subplots(1, 3, figsize=(10.5, 3.9), layout="constrained")
    styles = {"DN, paper's constant": ORANGE, "DN, best constant": BLUE, "RG": GREEN}
    print("| Data | d | df |", " | ".join(TRANSFORMS), "|\n" + "|---" * 8 + "|")
    for axes, (name, tables) in zip(panels, series.items(), strict=True):
        dims, dfs, measured, predicted = map(np.array, zip(*map(removed, tables), strict=True))
        for d, df, figures in zip(dims, dfs, measured, strict=True):
            print(f"| {name} | {d} | {df:.2f} |", " | ".join(f"{x:.3f}" for x in figures), "|")
        axes.axhline(0, color="#bbbbbb", linewidth=0.8)
        for k, (label, colour) in enumerate(styles.items()):
            axes.plot(dims, predicted[:, k], color=colour, label=f"{label}: theory")
            axes.plot(dims, measured[:, k], "o", color=colour, label="measured")
        axes.set(title=name, xlabel="dimension", xscale="log")
        axes.set_xticks(dims, map(str, dims))
        axes.minorticks_off()
    panels[0].set_ylabel("nats per dimension, beyond whitening")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--speech", type=Path, default=SPEECH, help="a folder of WAV files")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the pictures")
    arguments = parser.parse_args()
    images, sounds = photographs(), speech(arguments.speech)
    sources = {
        "Photographs": rows_of(images, image_blocks, 6),
        "Speech": rows_of(sounds, sound_blocks, 32),
    }
    series = {
        "A true t": [es.MultivariateT.isotropic(3, 1.5, 2**k).rvs(DRAWS, k) for k in range(1, 7)],
        "Photographs": [rows_of(images, image_blocks, size) for size in (2, 3, 4, 6, 8)],
        "Speech": [rows_of(sounds, sound_blocks, size) for size in (3, 5, 9, 16, 32, 64)],
    }
    plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    figures = {
        "bow-tie": bow_ties(sources),
        "marginals": marginals(sources),
        "dependence": dependence(series),
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(arguments.output / f"normalization-{name}.png", dpi=90)


if __name__ == "__main__":
    main()

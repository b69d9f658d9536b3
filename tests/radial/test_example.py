import numpy as np
import pytest
import soundfile
from PIL import Image

from examples import normalization


def test_the_example_draws_its_pictures(tmp_path, monkeypatch, capsys):
    loudness = np.exp(2 * np.sin(np.arange(40_000) / 300)) / 50
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, loudness), 16_000)
    monkeypatch.setattr(normalization, "PHOTOGRAPHS", ["coins"])
    monkeypatch.setattr(normalization, "DRAWS", 5000)
    monkeypatch.setattr("sys.argv", ["", "--speech", str(tmp_path), "--output", str(tmp_path)])
    with normalization.plt.rc_context():
        normalization.main()
    normalization.plt.close("all")

    for name in "bow-tie", "marginals", "dependence":
        with Image.open(tmp_path / f"normalization-{name}.png") as picture:
            assert np.std(picture.convert("L")) > 10
    line = next(line for line in capsys.readouterr().out.splitlines() if "true t | 16" in line)
    df, *removed = map(float, line.split("|")[3:7])
    assert df == pytest.approx(3, rel=0.1)
    assert removed == pytest.approx([0.064, 0.103, 0.106], abs=0.015)

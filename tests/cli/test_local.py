from pathlib import Path

import numpy as np
import pytest
import soundfile
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import entroscale as es
from entroscale.io import read_state, write_state
from entroscale.signals import image_bands

pytestmark = pytest.mark.filterwarnings("default")

PHOTO = data.astronaut()[300:391, 300:405]
SOUND = np.random.default_rng(0).normal(size=(5003, 2)) / 50
SOUND *= np.exp(2 * np.sin(np.arange(5003) / 300))[:, None] * (np.arange(5003) > 900)[:, None]


def round_trip(shell, name, options=""):
    summary = shell.summary(f"normalize {name} --local -o coded.npz {options}")
    shell.summary(f"denormalize coded.npz -o back-{name}")
    return summary


@pytest.mark.parametrize(("mode", "side"), [("RGBA", 99), ("P", 99), ("1", 99), ("L", 1), ("L", 7)])
def test_an_image_comes_back(shell, mode, side):
    Image.fromarray(PHOTO[:side, :side]).convert(mode).save("a.png")
    assert round_trip(shell, "a.png")["warnings"] == []
    with Image.open("a.png") as before, Image.open("back-a.png") as after:
        assert_array_equal(after, before, strict=True)
    assert len(read_state("coded.npz")[1]["kept_values"]) == 0


@pytest.mark.parametrize(("dtype", "unit"), [("u2", 257), ("f4", 1 / 7), ("i8", 2**53 + 1)])
def test_deep_pixels_come_back(shell, dtype, unit):
    pixels = (PHOTO[..., 0].astype("i8") * unit).astype(dtype)
    tifffile.imwrite("a.tif", pixels)
    round_trip(shell, "a.tif")
    assert_array_equal(tifffile.imread("back-a.tif"), pixels, strict=True)


@pytest.mark.parametrize("encoding", ["PCM_U8", "PCM_16", "PCM_24", "ULAW", "FLOAT"])
def test_a_sound_comes_back(shell, encoding):
    soundfile.write("a.wav", SOUND[:, : 1 + (encoding == "PCM_16")], 8000, encoding)
    round_trip(shell, "a.wav")
    assert soundfile.read("back-a.wav")[0].tobytes() == soundfile.read("a.wav")[0].tobytes()


def test_python_gives_the_same_bits(shell):
    Image.fromarray(PHOTO).save("a.png")
    correlation = round_trip(shell, "a.png")["magnitude_correlation"]
    assert abs(correlation["after"]) < 0.15 < 0.4 < correlation["before"]
    expected = es.LocalNormalization().fit_transform(image_bands(PHOTO).levels[1][2])
    assert_array_equal(np.load("coded.npz")["state/normalized/1"][2], expected)


@pytest.mark.parametrize("name", ["a.png", "a.wav"])
def test_the_picture(shell, name):
    Image.fromarray(PHOTO[..., 0]).save("a.png")
    soundfile.write("a.wav", SOUND[:, 0], 8000)
    round_trip(shell, name, "--plot bands.png")
    with Image.open("bands.png") as picture:
        before, after = np.array_split(np.array(picture.convert("L")), 2)
    assert (abs(before - 128.0) < 8).mean() > 1.5 * (abs(after - 128.0) < 8).mean() > 0


def test_dependence_on_bands_beside_ica(shell):
    Image.fromarray(data.camera()[:300, :300]).save("a.png")
    removed = shell.summary("dependence a.png --local -o out.csv")["nats_removed"]
    assert max(removed["whitening"], removed["ica"]) + 1 < removed["dn_auto"] < removed["rg_data"]
    assert "ica" in Path("out.csv").read_text()


def test_an_opaque_alpha_channel_adds_no_dependence(shell):
    found = []
    for mode in "RGB", "RGBA":
        Image.fromarray(PHOTO).convert(mode).save("a.png")
        found.append(shell.summary("dependence a.png --local")["nats_removed"]["rg"])
    assert found[1] == pytest.approx(found[0], abs=0.1)


def test_the_default_adds_no_dependence_to_a_picture_in_two_tones(shell):
    Image.fromarray(data.camera() > 100).save("a.png")
    assert shell.summary("dependence a.png --local")["nats_removed"]["dn_auto"] > -0.03


def test_the_summary_passes_over_a_silent_channel(shell):
    soundfile.write("a.wav", SOUND * [0, 1], 8000)
    assert round_trip(shell, "a.wav")["magnitude_correlation"]["before"] > 0.4


@pytest.mark.parametrize("options", ["", "--local"])
def test_white_noise_has_no_dependence(shell, options):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(512, 512), dtype="u1")).save(
        "a.png"
    )
    summary = shell.summary(f"dependence a.png {options}")
    assert summary["multi_information_at_least"] < 0.1
    for name in "whitening", "dn_auto", "rg":
        assert abs(summary["nats_removed"][name]) < 0.3  # Of 63 dimensions, or 12.


def test_mistakes_are_explained(shell):
    Image.fromarray(PHOTO[:20, :20]).save("a.png")
    Image.fromarray(PHOTO[:1, :1]).save("dot.png")
    np.save("rows.npy", SOUND)
    round_trip(shell, "a.png")
    for line, cause in [
        ("normalize rows.npy --local -o b.npz", "--local is for images and sound"),
        ("normalize a.png --local --method rg --block 4 -o b.npz", "leave out --block, --method"),
        ("normalize a.png --local --label x -o b.npz", "do not apply"),
        ("dependence dot.png --local", "too small or too flat"),
        ("normalize a.png --plot b.png -o b.npz", "needs --local"),
        ("normalize a.png --local --plot b.txt -o b.npz", ".png"),
        ("normalize a.png --model coded.npz -o b.npz", "no model for other files"),
        ("normalize rows.npy --radii data -o b.npz", "--method rg"),
    ]:
        assert cause in shell.error(line)
    assert not Path("b.npz").exists()
    kind, state = read_state("coded.npz")
    for damage in {"shape": [10**9, 20, 3]}, {"rest": np.zeros(1)}, {"normalized": {}}:
        write_state("coded.npz", kind, state | damage)
        assert "damaged" in shell.error("denormalize coded.npz -o b.png")

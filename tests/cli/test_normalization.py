import json
import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import soundfile
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data
from typer.testing import CliRunner

import entroscale as es
from entroscale import io
from entroscale.cli import app
from entroscale.io.saved._archive import read_state, write_state
from entroscale.radial import Divisive
from tests.radial import oracle

pytestmark = pytest.mark.filterwarnings("default")

RELEASED = Path(__file__).parents[1] / "io" / "saved" / "version-1-commands"
PHOTO = data.astronaut()[:203, 100:305]
FRAME = pd.DataFrame(oracle.sample_t(2000, 4, 3)[0], columns=list("abcd"))


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("rows.csv", index=False)


def run(line):
    result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr


def round_trip(name, options=""):
    summary = run(f"normalize {name} -o coded.npz {options}")
    back = "back" + Path(name).suffix.replace(".jpg", ".png")
    run(f"denormalize coded.npz -o {back}")
    return summary, back


def speech_like(n=20_011, channels=1):
    rng = np.random.default_rng(0)
    sound = rng.normal(size=(n, channels)) * np.exp(2 * np.sin(np.arange(n) / 300))[:, None] / 50
    sound[3000:6000] = 0
    return sound


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.png", "RGB", ""),
        ("a.png", "RGBA", "--method rg"),
        ("a.png", "L", "--block 3 --alpha ml"),
        ("a.png", "P", ""),
        ("a.png", "1", ""),
        ("a.jpg", "RGB", ""),
        ("a.tif", "CMYK", "--no-whiten --alpha 100"),
    ],
)
def test_a_photograph_comes_back(name, mode, options):
    Image.fromarray(PHOTO).convert(mode).save(name)
    summary, back = round_trip(name, options)
    assert summary["warnings"] == []
    with Image.open(name) as before, Image.open(back) as after:
        assert_array_equal(after, before, strict=True)


def test_deep_images_come_back():
    deep = PHOTO * np.uint16(255) + np.random.default_rng(0).integers(255, size=3, dtype=np.uint16)
    Path("a.png").write_bytes(imagecodecs.png_encode(deep))
    assert_array_equal(imagecodecs.png_decode(Path(round_trip("a.png")[1]).read_bytes()), deep)
    wide = np.exp(PHOTO[..., 0] / np.float32(4)) - 1
    tifffile.imwrite("a.tif", wide)
    assert_array_equal(tifffile.imread(round_trip("a.tif")[1]), wide, strict=True)
    assert "name a .tif" in refusal("denormalize coded.npz -o float.png")
    assert not Path("float.png").exists()


@pytest.mark.parametrize(("dtype", "unit"), [("f2", 1 / 7), ("f8", 1 / 7), ("i8", 2**53 + 1)])
def test_colours_of_any_type_come_back(dtype, unit):
    pixels = (PHOTO[:99, :99].astype("i8") * unit).astype(dtype)
    tifffile.imwrite("a.tif", pixels, photometric="rgb")
    assert_array_equal(tifffile.imread(round_trip("a.tif")[1]), pixels, strict=True)


@pytest.mark.parametrize("method", ["dn", "rg"])
@pytest.mark.parametrize("pixels", [PHOTO[:1, :1], PHOTO[:20, :31], np.full((200, 200), 7, "u1")])
def test_tiny_and_flat_images_get_an_identity_shape(pixels, method):
    Image.fromarray(pixels).save("a.png")
    summary, back = round_trip("a.png", f"--method {method}")
    assert not summary["whitened"]
    assert "not whitened" in summary["warnings"][0]
    with Image.open(back) as after:
        assert_array_equal(after, pixels)
    assert "smaller --block" in refusal("fit a.png")


def test_flat_areas_do_not_change_the_fit():
    Image.fromarray(PHOTO[:200, :200]).save("a.png")
    Image.fromarray(np.pad(PHOTO[:200, :200], ((0, 400), (0, 0), (0, 0)))).save("b.png")
    assert run("fit b.png")["df"] == pytest.approx(run("fit a.png")["df"])


@pytest.mark.parametrize(
    "encoding", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "ULAW", "ALAW", "FLOAT", "DOUBLE"]
)
@pytest.mark.parametrize("kind", ["stereo", "silence", "burst"])
def test_sound_comes_back(encoding, kind):
    sound = speech_like(channels=2 if kind == "stereo" else 1)
    sound *= {"stereo": 1, "silence": -0.0, "burst": 1e-5}[kind]
    if kind == "burst":
        sound[9000:9100:2], sound[9001:9100:2] = 0.999, -0.999
    soundfile.write("a.wav", sound, 22_050, encoding)
    back = round_trip("a.wav")[1]
    assert soundfile.read(back)[0].tobytes() == soundfile.read("a.wav")[0].tobytes()
    assert (soundfile.info(back).subtype, soundfile.info(back).samplerate) == (encoding, 22_050)


def test_a_saved_model_applies_to_another_image():
    Image.fromarray(PHOTO).save("a.png")
    Image.fromarray(data.camera()[:30, :30]).save("b.png")
    df = run("fit a.png -o model.npz --block 4")["df"]
    summary, back = round_trip("b.png", "--model model.npz")
    assert (summary["df"], summary["block"]) == (df, [4, 4])
    with Image.open(back) as after:
        assert_array_equal(after, data.camera()[:30, :30])
    assert run("dependence a.png --model coded.npz")["df"] == df
    assert "has 16 columns" in refusal("normalize b.png -o c.npz --model model.npz --block 8")


def test_tables_agree_with_the_library_and_match_columns_by_name():
    expected = es.DivisiveNormalization().fit(FRAME)
    assert run("fit rows.csv -o model.npz")["df"] == pytest.approx(expected.model_.df)
    assert_allclose(es.load("model.npz").transform(FRAME), expected.transform(FRAME), atol=1e-9)
    FRAME[:3][list("dcba")].to_csv("new.csv", index=False)
    run("normalize new.csv --model model.npz -o out.csv")
    assert_allclose(pd.read_csv("out.csv")[list("abcd")], expected.transform(FRAME[:3]), atol=1e-9)
    run("denormalize out.csv --model model.npz -o back.csv")
    assert_allclose(pd.read_csv("back.csv"), FRAME[:3], atol=1e-9)
    assert "lacks: a" in refusal("normalize new.csv --drop a --model model.npz -o out.csv")


@pytest.mark.parametrize(
    ("flags", "transformer"),
    [
        ("--method rg", es.RadialGaussianization()),
        ("--method rg --radii data", es.RadialGaussianization(radii="data")),
        ("--alpha optimal", es.DivisiveNormalization("optimal")),
        ("--alpha ml", es.DivisiveNormalization("ml")),
        ("--alpha 100 --no-whiten", es.DivisiveNormalization(100, whiten=False)),
    ],
)
def test_options_reach_the_library(flags, transformer):
    run(f"normalize rows.csv -o out.npy {flags}")
    assert_allclose(np.load("out.npy"), transformer.fit_transform(FRAME), atol=1e-9)


def test_a_coded_table_keeps_its_digits_names_and_labels():
    table = FRAME.round({"a": 0, "b": 1, "c": 3, "d": 6}).assign(kind="x")
    table.loc[5, "a"] = 1e9
    table.rename(index="r{}".format).rename_axis("id").to_csv("named.csv")
    back = round_trip("named.csv", "--label kind --names id")[1]
    before, after = (pd.read_csv(name) for name in ("named.csv", back))
    pd.testing.assert_frame_equal(
        after, before, check_exact=True, check_like=True, check_dtype=False
    )


def test_a_far_row_of_a_plain_table_names_the_cure():
    pd.concat([FRAME, FRAME[:1] * 1e9]).to_csv("far.csv", index=False)
    run("normalize far.csv -o out.csv --save-model model.npz")
    assert "to an .npz" in refusal("denormalize out.csv --model model.npz -o back.csv")


def test_dependence_of_a_photograph():
    Image.fromarray(data.camera()).save("a.png")
    summary = run("dependence a.png --block 4 -o removed.csv")
    beyond = summary["per_dimension_beyond_whitening"]
    assert summary["dimensions"] == 15
    assert 0.1 < beyond["dn_paper"] < beyond["dn_optimal"] < beyond["rg"] < 1
    written = pd.read_csv("removed.csv", index_col="transform")["nats_removed"].to_dict()
    assert written == pytest.approx(summary["nats_removed"])
    run("dependence a.png --block 4 -o removed.json")
    assert json.loads(Path("removed.json").read_text())["nats_removed"] == summary["nats_removed"]


@pytest.mark.parametrize(
    "damage",
    [
        {"shape": [10**9, 10**9]},
        {"shape": [40, 1, 1, 1]},
        {"block": [0]},
        {"means": np.zeros(1)},
        {"divisors": np.zeros(3)},
        {"normalized": np.full((3, 16), np.nan)},
        {"kept_values": np.zeros(7, np.int16)},
        {"details": {"encoding": "PCM_16"}},
        {"method": "other"},
    ],
)
def test_a_damaged_coded_file(damage):
    soundfile.write("a.wav", speech_like()[:40], 8000)
    run("normalize a.wav -o coded.npz")
    kind, state = read_state("coded.npz")
    write_state("coded.npz", kind, state | damage)
    assert "damaged" in refusal("denormalize coded.npz -o back.wav")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("normalize a.png -o b.png", ".npz"),
        ("normalize a.png -o b.npz --label x", "do not apply"),
        ("normalize rows.csv -o b.csv --block 4", "--block"),
        ("normalize rows.csv -o b.csv --alpha best", "alpha"),
        ("normalize rows.csv -o b.csv --model model.npz --alpha 2", "fixes"),
        ("denormalize rows.csv -o b.csv", "--model"),
        ("denormalize model.npz -o b.csv", "not the output of normalize"),
    ],
)
def test_mistakes_are_explained(line, cause):
    run("fit rows.csv -o model.npz")
    assert cause in refusal(line)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("coded", ["coded.npz", "coded.csv", "coded.parquet"])
def test_every_column_comes_back_in_its_place(coded, index):
    table = FRAME.round(3)
    table.insert(1, "note", ["a, b", "", "é", "x"] * 500)
    table.insert(3, "code", ["007", "1.50"] * 1000)
    table.assign(kind="x").to_csv("mixed.csv", index=index)
    run(f"normalize mixed.csv -o {coded} --columns a,b,c,d --label kind --save-model model.npz")
    run(f"denormalize {coded} --model model.npz -o back.csv")
    before, after = (pd.read_csv(name, dtype={"code": str}) for name in ("mixed.csv", "back.csv"))
    pd.testing.assert_frame_equal(after, before, atol=1e-9)


def test_a_table_with_no_header_comes_back():
    FRAME.to_csv("bare.csv", index=False, header=False)
    run("normalize bare.csv -o out.csv --save-model model.npz")
    run("denormalize out.csv --model model.npz -o back.csv")
    assert_allclose(pd.read_csv("back.csv")[["x1", "x2", "x3", "x4"]], FRAME, atol=1e-9)


@pytest.mark.parametrize("name", ["copy.h5ad", "copy.h5"])
def test_an_anndata_is_denormalized_from_its_normalized_rows(name):
    anndata.AnnData(FRAME.to_numpy()).write_h5ad("cells.h5ad")
    run("normalize cells.h5ad -o out.h5ad --method rg --save-model model.npz")
    shutil.copy("out.h5ad", name)
    run(f"denormalize {name} --model model.npz -o back.npy")
    assert_allclose(np.load("back.npy"), FRAME, atol=1e-9)


@pytest.mark.parametrize("method", ["dn", "rg"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_a_huge_cell_takes_no_digits_from_its_row(dtype, method):
    rows = (FRAME.to_numpy() * 100).round(6).astype(dtype)
    rows[3, 0], rows[4, 1] = 2**60 + 1, 0
    np.save("a.npy", rows)
    assert_array_equal(np.load(round_trip("a.npy", f"--method {method}")[1]), rows, strict=True)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (2, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_a_tiffs_last_channel_changes_nothing(channels, options):
    pixels = np.dstack([PHOTO // 2, PHOTO[..., 0] | 128])[..., -channels:]
    tifffile.imwrite("a.tif", pixels, **options)
    assert_array_equal(tifffile.imread(round_trip("a.tif")[1]), pixels, strict=True)


def test_labels_that_share_a_colour_stay_apart():
    mask = Image.fromarray(PHOTO[..., 0] // 64)
    mask.putpalette([0, 0, 0, 255, 0, 0] * 2)
    mask.save("a.png")
    with Image.open(round_trip("a.png")[1]) as after:
        assert_array_equal(after, mask)


def test_files_that_the_first_release_coded_come_back():
    for name, suffix in ("image", "png"), ("table", "csv"):
        shutil.copy(RELEASED / f"coded-{name}.npz", "old.npz")
        run(f"denormalize old.npz -o back.{suffix}")
        shutil.copy(RELEASED / f"{name}.{suffix}", ".")
        run(f"normalize {name}.{suffix} --model old.npz -o new.npz")
        old, new = (read_state(each)[1]["normalized"] for each in ("old.npz", "new.npz"))
        assert_allclose(new, old, atol=1e-12)
    with Image.open("image.png") as before, Image.open("back.png") as after:
        assert_array_equal(after, before, strict=True)
    before, after = pd.read_csv("table.csv"), pd.read_csv("back.csv")
    pd.testing.assert_frame_equal(after, before, check_exact=True)


@pytest.mark.parametrize("name", ["rows.csv", "a.png", "a.wav"])
def test_python_gives_the_bits_of_the_commands(name):
    Image.fromarray(PHOTO[:120, :120]).save("a.png")
    soundfile.write("a.wav", speech_like(), 8000)
    _, back = round_trip(name, "--save-model normalize.npz")
    run(f"fit {name} -o fit.npz")

    samples, transformer = io.read_samples(Path(name)), Divisive()
    samples.fit(transformer)
    io.write_transformer(Path("model.npz"), transformer)
    samples.write_normalized(Path("python.npz"), transformer)
    io.denormalize(Path("python.npz"), Path(f"python-{back}"))
    for ours, commands in ("model", "fit"), ("model", "normalize"), ("python", "coded"):
        np.testing.assert_equal(read_state(f"{ours}.npz"), read_state(f"{commands}.npz"))
    assert Path(f"python-{back}").read_bytes() == Path(back).read_bytes()
    assert io.Dependence.of(samples).removed == run(f"dependence {name}")["nats_removed"]


def test_the_commands_do_without_scikit_learn():
    script = """
import sys
from entroscale.cli import app
for line in "normalize rows.csv -o c.npz", "denormalize c.npz -o b.csv", "dependence rows.csv":
    assert not app(line.split(), standalone_mode=False)
assert not {"sklearn", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)

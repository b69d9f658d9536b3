import struct
import wave
import zlib

import imagecodecs
import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image, ImageCms, ImageOps
from scipy.io import wavfile

from entroscale.io import BandSamples, denormalize
from entroscale.io.media._image import encode_image, read_image, read_pixel_rows
from entroscale.io.media._media import media_kind
from entroscale.io.media._sound import encode_sound, read_sound


def noise(*shape, dtype=np.uint8):
    top = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1
    return (np.random.default_rng(0).random(shape) * top).astype(dtype)


def rewrite(source, target):
    target.write_bytes(encode_image(read_image(source), target))
    return target


def test_kind_follows_the_name():
    assert [media_kind(name) for name in ("a.JPG", "a.wav", "a.csv")] == ["image", "sound", None]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "P"])
def test_images_keep_their_mode_and_pixels(tmp_path, mode, suffix):
    original = Image.fromarray(noise(9, 13, 4))
    original = original.convert("RGB").convert("P") if mode == "P" else original.convert(mode)
    original.save(tmp_path / f"a{suffix}")
    with Image.open(rewrite(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}")) as back:
        assert back.mode == mode
        np.testing.assert_array_equal(back, original)


@pytest.mark.parametrize(("mode", "key"), [("P", 3), ("P", bytes(range(9))), ("RGB", (1, 2, 3))])
def test_transparency_survives_or_is_refused(tmp_path, mode, key):
    pixels = noise(9, 13, 3)
    pixels[0] = 1, 2, 3
    picture = Image.fromarray(pixels)
    (picture.quantize(16) if mode == "P" else picture).save(tmp_path / "a.png", transparency=key)
    with Image.open(tmp_path / "a.png") as a:
        expected = np.asarray(a.convert("RGBA"))
    assert expected[..., 3].min() < 255
    with Image.open(rewrite(tmp_path / "a.png", tmp_path / "b.png")) as back:
        np.testing.assert_array_equal(back.convert("RGBA"), expected)
    with pytest.raises(ValueError, match=r"name a \.png"):
        rewrite(tmp_path / "a.png", tmp_path / "b.tif")


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_its_low_bytes(tmp_path, channels):
    pixels = noise(9, 13, channels, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels.squeeze()))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").values, pixels)
    back = imagecodecs.png_decode(rewrite(tmp_path / "a.png", tmp_path / "b.png").read_bytes())
    np.testing.assert_array_equal(back, pixels.squeeze())


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((9, 13, 3), np.uint16, {"compression": "lzw"}),
        ((9, 13, 4), np.uint16, {"byteorder": ">"}),
        ((3, 9, 13), np.uint16, {"planarconfig": "separate", "photometric": "rgb"}),
        ((9, 3), np.uint16, {}),
        ((9, 13), np.int8, {}),
        ((9, 13), np.int16, {}),
        ((9, 13), np.uint32, {}),
        ((9, 13), np.float32, {}),
    ],
)
def test_deep_tiff(tmp_path, shape, dtype, options):
    pixels = noise(*shape, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    back = tifffile.imread(rewrite(tmp_path / "a.tif", tmp_path / "b.tif"))
    expected = np.moveaxis(pixels, 0, -1) if "planarconfig" in options else pixels
    np.testing.assert_array_equal(back, expected, strict=True)
    rows, size = read_pixel_rows(tmp_path / "a.tif")
    assert size == expected.shape[:2]
    assert 0 <= rows[:, 2].min() < rows[:, 2].max() <= 100


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_tiff_is_turned_upright_as_pillow_turns_others(tmp_path, orientation):
    for name, dtype in ("a.tif", np.uint8), ("b.tif", np.uint16):
        tag = (274, "H", 1, orientation, False)
        tifffile.imwrite(tmp_path / name, noise(5, 7).astype(dtype), extratags=[tag])
    shallow, deep = (read_image(tmp_path / name).values for name in ("a.tif", "b.tif"))
    np.testing.assert_array_equal(deep, shallow)


def test_a_photograph_keeps_its_orientation_and_profile(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(noise(9, 13, 3)).save(tmp_path / "a.jpg", exif=exif, icc_profile=profile)
    back = rewrite(tmp_path / "a.jpg", tmp_path / "b.png")
    with Image.open(tmp_path / "a.jpg") as a, Image.open(back) as b:
        np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(ImageOps.exif_transpose(a), ImageOps.exif_transpose(b))
        assert b.info["icc_profile"] == profile


def test_cmyk_needs_tiff(tmp_path):
    Image.new("CMYK", (4, 4), (0, 0, 0, 255)).save(tmp_path / "a.tif")
    assert read_pixel_rows(tmp_path / "a.tif")[0][:, 2].max() == 0
    assert read_image(rewrite(tmp_path / "a.tif", tmp_path / "b.tif")).details["mode"] == "CMYK"
    for name, cause in ("b.png", r"name a \.tif"), ("b.jpg", "exact pixels"):
        with pytest.raises(ValueError, match=cause):
            rewrite(tmp_path / "a.tif", tmp_path / name)


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("side", [2_000, 1_000_000])
def test_a_tiny_file_that_claims_a_huge_image(tmp_path, side, depth):
    data = imagecodecs.png_encode(noise(2, 2, 3))
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, depth, 2, 0, 0, 0)
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(data[:12] + header + checksum + data[33:])
    with pytest.raises(ValueError, match="cannot read the image"):
        read_image(tmp_path / "a.png")


def test_a_tiny_jpeg_that_claims_a_huge_image(tmp_path):
    Image.new("L", (24, 40)).save(tmp_path / "a.jpg")
    data = (tmp_path / "a.jpg").read_bytes()
    size, huge = struct.pack(">HH", 40, 24), struct.pack(">HH", 5000, 5000)
    (tmp_path / "a.jpg").write_bytes(data.replace(size, huge))
    with pytest.raises(ValueError, match="cannot hold"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiny_tiff_that_claims_a_huge_image(tmp_path, dtype, compression):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 7, dtype=dtype), compression=compression)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength":
            file.pages[0].tags[tag].overwrite(3000)
    with pytest.raises(ValueError, match="cannot read the image"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("P", "tiff_lzw"), ("YCbCr", "jpeg"), ("CMYK", "jpeg")],
)
def test_compressed_tiffs_give_the_pixels_that_pillow_shows(tmp_path, mode, compression):
    Image.fromarray(noise(16, 24, 3)).convert(mode).save(
        tmp_path / "a.tif", compression=compression
    )
    with Image.open(tmp_path / "a.tif") as file:
        expected = np.atleast_3d(file.convert({"1": "L", "CMYK": "CMYK"}.get(mode, "RGB")))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").values, expected)


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_a_tiff_that_stores_white_as_zero(tmp_path, bits):
    stored = noise(9, 13) >> 8 - bits
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", bitspersample=bits)
    expected = 255 - stored * (255 // (2**bits - 1))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").values[..., 0], expected)


@pytest.mark.parametrize("compression", [None, "jpeg", "zlib"])
def test_a_cut_tiff_is_refused(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", noise(40, 40, 3), compression=compression)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-200])
    with pytest.raises(ValueError, match="cut short"):
        read_image(tmp_path / "a.tif")


def test_other_image_files_are_refused_with_the_reason(tmp_path):
    (tmp_path / "text.png").write_text("not a picture")
    (tmp_path / "cut.png").write_bytes(imagecodecs.png_encode(noise(40, 40))[:900])
    tifffile.imwrite(tmp_path / "stack.tif", noise(5, 9, 13))
    tifffile.imwrite(tmp_path / "nan.tif", np.full((9, 13), np.nan, np.float32))
    causes = {"text.png": "not a PNG", "cut.png": "trunc", "stack.tif": "several", "nan.tif": "NaN"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            read_image(tmp_path / name)


@pytest.mark.parametrize("encoding", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.filterwarnings("ignore:Chunk")
def test_sound_keeps_its_samples_and_rate(tmp_path, encoding, channels):
    soundfile.write(tmp_path / "a.wav", noise(101, channels, dtype=float) * 2 - 1, 8000, encoding)
    (tmp_path / "b.wav").write_bytes(encode_sound(read_sound(tmp_path / "a.wav"), "b.wav"))
    (_, expected), (rate, back) = (wavfile.read(tmp_path / name) for name in ("a.wav", "b.wav"))
    assert rate == 8000
    np.testing.assert_array_equal(back, expected, strict=True)


def test_24_bit_samples_are_in_their_own_units(tmp_path):
    values = [-(2**23), -1, 0, 1, 2**23 - 1]
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 3, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(value.to_bytes(3, "little", signed=True) for value in values))
    assert read_sound(tmp_path / "a.wav").values.ravel().tolist() == values


def test_other_sound_files_are_refused_with_the_reason(tmp_path):
    (tmp_path / "text.wav").write_text("not a sound")
    soundfile.write(tmp_path / "lossy.wav", np.zeros(999), 8000, "IMA_ADPCM")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], 8000, "FLOAT")
    causes = {"text": "as a WAV", "lossy": "ADPCM", "empty": "no samples", "nan": "frame 1"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            read_sound(tmp_path / f"{name}.wav")


def test_a_cut_wav_is_refused_but_one_from_a_pipe_is_read(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.arange(1000, dtype=np.int16), 8000)
    data = bytearray(path.read_bytes())
    path.write_bytes(data[:1500])
    with pytest.raises(ValueError, match="cut short"):
        read_sound(path)
    data[4:8] = data[40:44] = b"\xff" * 4
    path.write_bytes(data)
    np.testing.assert_array_equal(read_sound(path).values[:, 0], np.arange(1000))


@pytest.mark.parametrize("encoding", ["FLOAT", "DOUBLE"])
def test_flat_stretches_of_floats_come_back_from_their_dithered_bands(tmp_path, encoding):
    sound = np.random.default_rng(0).normal(0, 0.3, (6000, 2)).clip(-0.4, 0.4)
    sound[1000:3000] = 0
    first, coded, again = (tmp_path / name for name in ("first.wav", "coded.npz", "again.wav"))
    soundfile.write(first, sound, 8000, encoding)
    BandSamples.read(first).write_normalized(coded)
    denormalize(coded, again)
    np.testing.assert_array_equal(soundfile.read(again)[0], soundfile.read(first)[0])

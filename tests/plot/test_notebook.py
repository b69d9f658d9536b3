import base64
import io

import pytest
from PIL import Image

CELLS = [
    "es.plot.draw_map(points, labels=points[:, 0] > 0)",
    "es.plot.draw_pixel_values(points)",
    "es.plot.draw_segmentation(points > 0)",
    "es.plot.draw_bands(points, points)",
    "es.plot.write_report(None, points)",
]
SETUP = (
    "import numpy as np, entroscale as es; points = np.random.default_rng(0).normal(size=(9, 2))"
)


def test_pictures_and_the_report_show_once_in_a_new_notebook(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    messages = []
    with run_kernel(startup_timeout=120) as kernel:
        for cell in SETUP, *CELLS:
            reply = kernel.execute_interactive(cell, timeout=120, output_hook=messages.append)
            assert reply["content"]["status"] == "ok", reply["content"]
    *pictures, report = (each["content"]["data"] for each in messages if "data" in each["content"])
    assert len(pictures) == 4
    for picture in pictures:
        image = Image.open(io.BytesIO(base64.b64decode(picture["image/png"])))
        assert image.convert("L").getextrema()[0] < 128
    assert report["text/html"].startswith("<iframe")
    assert "Loading 9 rows" in report["text/html"]

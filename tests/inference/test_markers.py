import numpy as np
import pytest
from scipy import sparse

from entroscale.inference import _markers, marking_columns

NAMES = ["a", "b", "c", "d"]


def table(seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(-1, 3, 400)
    rows = rng.normal(size=(400, 4)) * (rng.random((400, 4)) < 0.5)
    rows[groups == 0, 2] += 4
    rows[groups == 1, 0] -= 3
    rows[groups == 1, 1] += 2
    return rows, groups


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_effects_are_cohens_d(form, monkeypatch):
    monkeypatch.setattr(_markers, "_BLOCK_ENTRIES", 30)
    rows, groups = table()
    found = marking_columns(form(rows), NAMES, groups, 2)
    assert len(found) == 3
    assert [str(marker) for marker in found[1]] == ["low a", "high b"]
    for group, markers in enumerate(found):
        for marker in markers:
            column = rows[:, NAMES.index(marker.name)]
            own, others = column[groups == group], column[groups != group]
            effect = (own.mean() - others.mean()) / np.sqrt((own.var() + others.var()) / 2)
            assert marker[1:] == pytest.approx((effect, own.mean(), others.mean()))


def test_units_offsets_and_gaps_do_not_change_the_markers():
    rows, groups = table()
    moved = rows * [1e-6, 1, 1e6, 1] + [0, 1e9, 0, 0]
    moved[::7] = np.nan
    kept = np.arange(400) % 7 > 0
    for ours, plain in zip(
        marking_columns(moved, NAMES, groups),
        marking_columns(rows[kept], NAMES, groups[kept]),
        strict=True,
    ):
        assert [m.effect for m in ours] == pytest.approx([m.effect for m in plain], rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_constant_marks_nothing_and_an_indicator_is_first(form):
    rows, groups = table()
    rows[:, 1], rows[:, 3] = 0.1, groups == 0
    found = marking_columns(form(rows), NAMES, groups, 4)
    assert str(found[0][0]) == "high d"
    assert all(marker.name != "b" for markers in found for marker in markers)


def test_noise_and_a_single_group_have_no_markers():
    rows = np.random.default_rng(0).normal(size=(400, 4))
    assert marking_columns(rows, NAMES, np.arange(400) % 2) == [[], []]
    assert marking_columns(rows, NAMES, np.zeros(400, int)) == [[]]


def test_bad_input():
    rows, groups = table()
    with pytest.raises(ValueError, match="3 names"):
        marking_columns(rows, NAMES[:3], groups)
    with pytest.raises(ValueError, match="whole numbers"):
        marking_columns(rows, NAMES, groups / 2)

import numpy as np
import pandas as pd
import pytest

from entroscale.io import read_table

LEVELS = pd.MultiIndex.from_product([["a", "b"], [400, 500]])
VALUES = np.random.default_rng(0).normal(size=(30, 4))
COUNTS = np.random.default_rng(0).poisson(50, size=(30, 4))


@pytest.mark.parametrize(("values", "index"), [(VALUES, True), (VALUES, False), (COUNTS, True)])
def test_a_second_level_of_numbers_is_not_taken_for_data(values, index, tmp_path):
    pd.DataFrame(values, columns=LEVELS).to_csv(tmp_path / "a.csv", index=index)
    with pytest.raises(ValueError, match="line 2 looks like a second row of names"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("values", [VALUES, COUNTS, VALUES - VALUES[0]])
def test_replicates_may_share_a_name(values, tmp_path):
    frame = pd.DataFrame(values, columns=["control", "control", "dose", "dose"])
    frame.to_csv(tmp_path / "a.csv", index=False, float_format="%.17g")
    np.testing.assert_array_equal(read_table(tmp_path / "a.csv").rows, values)

"""Write scikit-learn's 1,797 handwritten digits (E. Alpaydin and C. Kaynak) to a CSV file."""

import sys

import numpy as np
from sklearn.datasets import load_digits

digits = load_digits()
header = ",".join([*digits.feature_names, "digit"])
table = np.column_stack([digits.data, digits.target])
np.savetxt(sys.argv[1], table, fmt="%d", delimiter=",", header=header, comments="")

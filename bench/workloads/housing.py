"""California housing (Pace and Barry), as it comes: dollars, counts and degrees."""

from functools import cache

import pandas as pd
from sklearn.model_selection import train_test_split

from bench.workloads.everyday import Table
from tests.data import data_path


@cache
def raw_housing():
    """A seeded 70/30 split of the complete rows, with the text column one-hot coded."""
    frame = pd.read_csv(data_path("california_housing", "housing.csv.gz")).dropna()
    y = frame.pop("median_house_value").to_numpy(float)
    X = pd.get_dummies(frame).to_numpy(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    return Table("housing, raw", X.copy("C"), y, X_test.copy("C"), y_test)

"""scikit-learn's answers, as JSON. Usage: reference.py columns FIT APPLY NUMBERS CATEGORIES | pca (FILE K)... | bed FILE K"""

import json
import sys
import warnings
from typing import Protocol

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, PowerTransformer, QuantileTransformer, RobustScaler

Floats = NDArray[np.float64]


class Transformer(Protocol):
    def fit(self, X: Floats) -> "Transformer": ...
    def transform(self, X: Floats) -> Floats: ...


def plain(values: NDArray[np.generic]) -> list[object]:
    return [None if value != value else value for value in values.ravel().tolist()]


def of_numbers(fit: Floats, apply: Floats) -> dict[str, object]:
    transformers: dict[str, Transformer] = {
        "robust": RobustScaler(),
        "mode": SimpleImputer(strategy="most_frequent"),
        "uniform": QuantileTransformer(subsample=None),
        "normal": QuantileTransformer(n_quantiles=100, subsample=None, output_distribution="normal"),
        "power": PowerTransformer(standardize=False),
    }
    clipped = np.clip(apply, *np.nanquantile(fit, [0.013, 0.9]))
    return {"clip": plain(clipped)} | {
        name: plain(each.fit(fit).transform(apply)) for name, each in transformers.items()
    }


def of_categories(fit: NDArray[np.object_], apply: NDArray[np.object_]) -> dict[str, object]:
    present = fit[np.not_equal(fit, None)].reshape(-1, 1)
    unknown = np.where(np.equal(apply, None), "(missing)", apply)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(present)
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan).fit(present)
    return {
        "categories": one_hot.categories_[0].tolist(),
        "oneHot": one_hot.transform(unknown).tolist(),
        "label": plain(ordinal.transform(unknown)),
        "mode": plain(SimpleImputer(strategy="most_frequent", missing_values=None).fit(fit).transform(apply)),
    }


def columns(fit_path: str, apply_path: str, numbers: str, categories: str) -> dict[str, object]:
    tables = [pq.read_table(path) for path in (fit_path, apply_path)]

    def read(name, dtype):
        return [np.array(table[name].to_pylist(), dtype).reshape(-1, 1) for table in tables]

    return {name: of_numbers(*read(name, np.float64)) for name in numbers.split(",")} | {
        name: of_categories(*read(name, object)) for name in categories.split(",")
    }


def decompose(matrix: Floats, components: str) -> dict[str, object]:
    exact = PCA(int(components), svd_solver="full").fit(matrix)
    return {"variances": exact.explained_variance_.tolist(), "scores": exact.transform(matrix).tolist()}


def pca(*pairs: str) -> list[dict[str, object]]:
    matrices = (np.array(pq.read_table(path)["x"].to_pylist(), np.float64) for path in pairs[::2])
    return list(map(decompose, matrices, pairs[1::2]))


def bed(path: str, components: str) -> dict[str, object]:
    with open(path.removesuffix(".bed") + ".fam") as fam:
        samples = len(fam.readlines())
    packed = np.fromfile(path, np.uint8, offset=3).reshape(-1, (samples + 3) // 4, 1)
    codes = (packed >> np.array([0, 2, 4, 6], np.uint8) & 3).reshape(len(packed), -1)[:, :samples]
    filled = SimpleImputer().fit_transform(np.array([2, np.nan, 1, 0])[codes].T)
    deviations = filled.std(axis=0, ddof=1)
    return decompose(filled / np.where(deviations > 0, deviations, 1), components)


warnings.simplefilter("ignore")
json.dump({"columns": columns, "pca": pca, "bed": bed}[sys.argv[1]](*sys.argv[2:]), sys.stdout)

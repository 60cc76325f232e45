"""Imputes, scales, one-hot encodes and stacks with a ColumnTransformer. Usage: staples_sklearn.py IN.parquet OUT.parquet"""

import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler

source, out = sys.argv[1:]
numbers = make_pipeline(SimpleImputer(strategy="median"), RobustScaler())
categories = make_pipeline(
    SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False, dtype=np.float32)
)
transformer = ColumnTransformer(
    [("numbers", numbers, make_column_selector("^n")), ("categories", categories, make_column_selector("^c"))],
    verbose_feature_names_out=False,
)
matrix = np.ascontiguousarray(transformer.fit_transform(pd.read_parquet(source)), np.float32)
features = pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])
names = json.dumps(transformer.get_feature_names_out().tolist())
pq.write_table(pa.table({"features": features}, metadata={"features": names}), out)

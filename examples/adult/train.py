"""Trains a logistic regression on what run.js wrote. Usage: python examples/adult/train.py .cache/adult"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

folder = Path(sys.argv[1])


def read(part: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    table = pq.read_table(folder / part)
    matrix = table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return matrix, table["income"].to_numpy()


model = LogisticRegression(max_iter=1000).fit(*read("train"))
print(f"Test accuracy: {model.score(*read('test')):.3f}")

names = json.loads((folder / "workflow/workflow.json").read_text())["outputSchema"][0]["properties"]["features"]
for place in np.argsort(-np.abs(model.coef_[0]))[:5]:
    print(f"{model.coef_[0, place]:+.2f}  {names[place]}")

"""Preprocess tables far larger than memory for machine learning.

>>> import pymillrace as mr
>>> from pymillrace import ops
>>> cats = ["user", "item"] >> ops.Categorify(freq_threshold=5)
>>> workflow = mr.Workflow(cats + ["label"], memory="2GiB")
>>> workflow.fit_transform(mr.Dataset("clicks/")).to_parquet("features")
"""

from . import ops
from ._branch import Branch, Selector, select
from ._dataset import Dataset
from ._errors import MillraceError, MillraceWarning
from ._types import Column, Report, Row
from ._workflow import Workflow

__all__ = [
    "Branch",
    "Column",
    "Dataset",
    "MillraceError",
    "MillraceWarning",
    "Report",
    "Row",
    "Selector",
    "Workflow",
    "ops",
    "select",
]

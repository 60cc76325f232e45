"""The operators. Their classes are generated from the engine's schemas when the wheel is built."""

from .._branch import Operator as Operator
from .._workflow import Workflow
from ._generated import *  # noqa: F403


def get_embedding_sizes(workflow: Workflow) -> dict[str, tuple[int, int]]:
    """The cardinality and a suggested dimension for each column of ids, as NVTabular gives them."""
    return {name: (size["cardinality"], size["dimension"]) for name, size in workflow.embedding_sizes().items()}

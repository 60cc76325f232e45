"""The `>>` and `+` notation. It only records a graph, which the engine turns into a spec."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from ._errors import MillraceError
from ._types import engine_options

Selector: TypeAlias = "str | Mapping[str, object] | Sequence[str | Mapping[str, object]]"
"""A name, a range such as `"C1..C26"`, a glob, a mapping such as `{"tag": "user"}`, or a list, which is a group."""

Columns: TypeAlias = "Branch | str | Mapping[str, object] | Sequence[Selector | Branch]"


def _stored(option: object) -> object:
    """A table in memory, such as JoinExternal's, becomes a path. A single column, which has a `dtype`, is a list."""
    if not hasattr(option, "__arrow_c_stream__") or hasattr(type(option), "dtype"):
        return option
    from ._memory_tables import write_table

    return write_table(option)


class Operator:
    """An operator by its name. Those of plugins are made this way: `Operator("Squash", scale=10)`."""

    # Or `array_of_names >> operator` would give an array of branches.
    __array_ufunc__ = None

    def __init__(self, name: str, /, **options: object) -> None:
        self.name = name
        self.options = {key: _stored(value) for key, value in options.items() if value is not None}

    def to_spec(self) -> dict[str, object]:
        return {"op": self.name, **engine_options(self.options)}

    def __rrshift__(self, columns: Columns) -> "Branch":
        return as_branch(columns) >> self

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.options.items())})"


class Branch:
    """Some columns, and the operators that they go through. Branches never change: each operation gives a new one.

    `branch >> operator` adds a step, `left + right` puts branches or columns side by side, `branch["a", "b"]` chooses
    among a branch's outputs, and `branch - ["a"]` leaves some out.
    """

    def __init__(
        self,
        parents: Sequence["Branch"],
        columns: Sequence[Selector] | None = None,
        operator: Operator | None = None,
    ) -> None:
        self._parents = tuple(parents)
        self._columns = None if columns is None else tuple(columns)
        self._operator = operator

    def __rshift__(self, operator: Operator) -> "Branch":
        return Branch([self], operator=as_operator(operator))

    def __add__(self, other: Columns) -> "Branch":
        return as_branch([self, as_branch(other)])

    def __radd__(self, other: Columns) -> "Branch":
        return as_branch([as_branch(other), self])

    def __getitem__(self, columns: "str | Mapping[str, object] | Sequence[Selector]") -> "Branch":
        return Branch([self], [columns] if isinstance(columns, str | Mapping) else columns)

    def __sub__(self, columns: str | Sequence[str]) -> "Branch":
        return self[{"columns": ["*"], "except": [columns] if isinstance(columns, str) else list(columns)}]

    # Or Python would iterate for ever, by `__getitem__`.
    __iter__ = None

    def __repr__(self) -> str:
        if self._operator:
            return f"{self._parents[0]!r} >> {self._operator!r}"
        if self._columns is None:
            return f"({' + '.join(f'({parent!r})' for parent in self._parents)})"
        return (f"({self._parents[0]!r})" if self._parents else "") + repr(list(self._columns))

    def _side_by_side(self) -> tuple["Branch", ...]:
        return self._parents if self._columns is None and self._operator is None else (self,)


def select(*columns: Selector) -> Branch:
    """Starts a branch from input columns. A plain list does the same on the left of `>>`."""
    return Branch([], columns)


def as_operator(given: object) -> Operator:
    if isinstance(given, Operator):
        return given
    if isinstance(given, type) and issubclass(given, Operator):
        raise MillraceError(f"{given.__name__} is a class. Call it: ops.{given.__name__}().", "usage")
    raise MillraceError(
        f"{given!r} is not an operator. A workflow is data, and holds no Python code: "
        'use one of pymillrace.ops, such as ops.Derive(expr="x * 2").',
        "usage",
    )


def as_branch(given: Columns) -> Branch:
    if isinstance(given, Branch):
        return given
    if isinstance(given, str | Mapping):
        return select(given)
    if not isinstance(given, Iterable):
        raise MillraceError(f'{given!r} names no columns. Start a branch with them: ["a", "b"] >> operator.', "usage")
    if isinstance(given, set | frozenset):
        raise MillraceError("A set would order the columns differently in each process. Give sorted(...).", "usage")
    items = list(given)
    selectors = [item for item in items if not isinstance(item, Branch)]
    if len(selectors) == len(items):
        return select(*selectors)
    branches = [item if isinstance(item, Branch) else select(item) for item in items]
    return Branch([part for branch in branches for part in branch._side_by_side()])


def branch_graph(outputs: Columns) -> dict[str, object]:
    """The branches as a list of nodes, in which parents come first."""
    places: dict[Branch, int] = {}
    nodes: list[dict[str, object]] = []

    def place(branch: Branch) -> int:
        if branch not in places:
            parents = [place(parent) for parent in branch._parents]
            operator = branch._operator and branch._operator.to_spec()
            places[branch] = len(nodes)
            nodes.append({"parents": parents, "columns": branch._columns, "op": operator})
        return places[branch]

    return {"outputs": [place(branch) for branch in as_branch(outputs)._side_by_side()], "nodes": nodes}

"""Gives the options that the engine's messages mention their Python names."""

import functools
import json
import re

from ._branch import Operator
from ._types import BatchOptions, ClusterOptions, OpenOptions, WriteOptions

_METHODS = {"to_parquet", "to_arrow", "transform_row", "transform_rows", "output_schema", "embedding_sizes"}
# The flags that are not simply an option's name.
_FLAGS = {
    "append": "append=True",
    "overwrite": "overwrite=True",
    "allow-software-gpu": "allow_software_gpu=True",
    "header": "header=True",
    "no-header": "header=False",
    "null": "`nulls`",
    "type": "`types`",
    "update": "update()",
    "update-only": "update(only=...)",
    "where": "filter()",
    "without": "without()",
}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CAMEL_CASE = r"[a-z]+(?:[A-Z][a-z]+)+"
# Quoted text and paths are the user's own, whatever they look like.
_MENTION = re.compile(
    rf"--type (?P<type>{_QUOTED})|--(?P<limit>(?:device-)?memory) (?P<size>[\d.]+[MG]iB)|"
    rf"{_QUOTED}|\S*/\S*|(?<![\w-])--(?P<flag>[a-z][a-z-]*)|\b(?P<name>{_CAMEL_CASE})\b"
)


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


@functools.cache
def _options() -> frozenset[str]:
    shapes = (BatchOptions, ClusterOptions, OpenOptions, WriteOptions)
    return frozenset(name for shape in shapes for name in shape.__annotations__)


@functools.cache
def _names() -> frozenset[str]:
    parameters = (name for operator in Operator.__subclasses__() for name in operator.__init__.__annotations__)
    return _options().union(_METHODS, parameters)


def _reworded(mention: re.Match[str]) -> str:
    if mention["type"]:
        column, _, data_type = mention["type"][1:-1].rpartition("=")
        return f'types={{"{column}": {json.dumps(data_type)}}}'
    if mention["limit"]:
        return f'{mention["limit"].replace("-", "_")}="{mention["size"]}"'
    if flag := mention["flag"]:
        option = flag.replace("-", "_")
        return _FLAGS.get(flag) or (f"`{option}`" if option in _options() else mention[0])
    return name if (name := _snake_case(mention["name"] or "")) in _names() else mention[0]


def in_python(message: str) -> str:
    # These quote nothing but options.
    if re.match(r'The options[^:]*: "\w+" is not an option|[\w ,.]+ does not take "', message):
        message = re.sub(_CAMEL_CASE, lambda name: _snake_case(name[0]), message)
        message = re.sub(r"new Workflow\(branches, \{ (\w+) \}\)", r"Workflow(branches, \1=...)", message)
    message = re.sub(r"\S+\.memory\.arrows", "The table", message)
    return _MENTION.sub(_reworded, message).replace("Dataset.open", "Dataset")

"""Networks as JSON. docs/formats.md describes the format."""

import json
import math
import os
from collections.abc import Hashable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.files import replacing
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError
from .compiled import LinearNodes

FORMAT = "sparsegmrf network"
VERSION = 1
# JSON's keys can only be text, so mappings whose keys are labels or states are stored as lists of pairs.
_PAIRED = ("weights", "logits", "cases")
_OTHER_FORMATS = (".bif", ".xmlbif", ".xml", ".xdsl", ".dsc", ".net", ".rds", ".rda", ".rdata")
_USE_READ = " sg.networks.read takes BIF, pgmpy's JSON and bnlearn's files."


def write(path: str | os.PathLike[str], linear_nodes: LinearNodes, nodes: dict[Hashable, dict[str, Any]]) -> None:
    entries = linear_nodes.B.tocoo()
    n = len(linear_nodes.labels)
    linear = {
        "labels": list(linear_nodes.labels),
        "intercept": linear_nodes.intercept.tolist(),
        "variance": linear_nodes.variance.tolist(),
        "child": entries.row.tolist(),
        "parent": entries.col.tolist(),
        "weight": entries.data.tolist(),
    }
    for name in [*nodes, *(linear_nodes.labels if n and np.asarray(linear_nodes.labels).dtype == object else ())]:
        arguments = nodes.get(name, {})
        case = next(iter(arguments.get("cases", {(): arguments}).values()))
        for value in (name, *arguments.get("states", ()), *case.get("logits", ())):
            if not _is_storable(value):
                raise InvalidInputError(
                    f"Node {name!r} can't be saved: labels and states must be text, numbers, booleans or tuples of "
                    f"them, not {value!r}."
                )
    # One node a line keeps the file readable, and its differences small.
    lines = ",\n".join(_dumps({"name": name} | _encoded(arguments)) for name, arguments in nodes.items())
    text = f'{{"format": "{FORMAT}", "version": {VERSION},\n"linear": {_dumps(linear)},\n"nodes": [\n{lines}\n]}}\n'
    with replacing(Path(path)) as file:
        file.write(text.encode())
    if other := [suffix for suffix in Path(path).suffixes[-2:] if suffix.lower() in _OTHER_FORMATS]:
        warn_ambiguous(
            f"{Path(path).name} was written as sparsegmrf's own JSON, which sg.networks.load reads and programs that "
            f"expect {other[0]} can't. End its name in .json."
        )


def read(path: str | os.PathLike[str]) -> tuple[LinearNodes, Iterator[tuple[Hashable, dict[str, Any]]]]:
    """Read the nodes that were given all at once, and each other node's name and unchecked arguments."""
    try:
        text = Path(path).read_bytes()
        document = json.loads(text, object_pairs_hook=_distinct)
    except OSError as error:
        raise InvalidInputError(f"it can't be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        advice = "" if FORMAT.encode() in text else _USE_READ
        raise InvalidInputError(f"it is damaged, or is not JSON{_near(error)}: {error}.{advice}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidInputError(f'it lacks "format": "{FORMAT}".{_USE_READ}')
    if type(version := document.get("version")) is not int or version != VERSION:
        raise InvalidInputError(f"its version is {version!r}, and this sparsegmrf reads version {VERSION}.")
    if set(document) != {"format", "version", "linear", "nodes"} or not isinstance(document["nodes"], list):
        raise InvalidInputError('it must hold "format", "version", "linear" and a list of "nodes", and nothing else.')
    nodes = printed = document["nodes"]
    if any(isinstance(fields, dict) and "probabilities" in fields for fields in nodes):
        # Probabilities are checked by their printed digits, and a float forgets trailing zeros.
        printed = json.loads(text, parse_float=_printed)["nodes"]
    return _linear_nodes(document["linear"]), map(_node, nodes, printed, range(1, len(nodes) + 1))


def _printed(text: str) -> Decimal | float:
    return Decimal(text) if text.lower().partition("e")[0].endswith("0") and 0 < float(text) < 1 else float(text)


def _dumps(value: Any) -> str:
    return json.dumps(value, allow_nan=False, default=np.generic.item)


def _is_storable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_storable, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | np.integer | None)


def _encoded(value: Any, paired: bool = False) -> Any:
    if not isinstance(value, dict):
        return value
    if paired:
        return [[key, _encoded(item)] for key, item in value.items()]
    return {key: _encoded(item, key in (*_PAIRED, "probabilities")) for key, item in value.items()}


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("an object stands where a label or a state should")
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _distinct(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    result = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"{key!r} is given twice")
        result[key] = value
    return result


def _decoded(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    # The `add_` methods have defaults, but in a file an absent value is damage.
    expected = {"states"} if fields.get("kind") in ("threshold", "probit", "logistic") else set()
    if not set(fields) & {"cases", "logits", "probabilities"}:
        expected |= {"weights", "threshold" if "threshold" in fields else "intercept"}
    if absent := sorted(key for key in expected | set(fields) if fields.get(key) is None):
        raise ValueError(f"{absent[0]} is missing from {list(fields)}")
    result = dict(fields)
    for key in set(fields) & {*_PAIRED, *(["probabilities"] if fields.get("parents") else [])}:
        if not (isinstance(fields[key], list) and all(isinstance(p, list) and len(p) == 2 for p in fields[key])):
            raise ValueError(f"{key} must be a list of pairs")
        result[key] = _distinct([(_hashable(label), _decoded(item)) for label, item in fields[key]])
    return result | {key: _hashable(fields[key]) for key in set(fields) & {"states", "parents"}}


def _node(fields: Any, printed: Any, number: int) -> tuple[Hashable, dict[str, Any]]:
    if not isinstance(fields, dict) or "name" not in fields:
        raise InvalidInputError(f"its node number {number} has no name.")
    try:
        arguments = _decoded({key: value for key, value in fields.items() if key != "name"})
        if "probabilities" in arguments:
            rows = printed["probabilities"]
            if fields.get("parents"):
                rows = {case: row for case, (_, row) in zip(arguments["probabilities"], rows, strict=True)}
            arguments["probabilities"] = rows
        return _hashable(fields["name"]), arguments
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"Node {fields['name']!r}: {error}.") from None


def _linear_nodes(linear: Any) -> LinearNodes:
    keys = "labels", "intercept", "variance", "child", "parent", "weight"
    if not isinstance(linear, dict) or set(linear) != set(keys) or not all(type(v) is list for v in linear.values()):
        raise InvalidInputError(f'"linear" must hold the lists {", ".join(keys)}.')
    if not any(linear.values()):
        return LinearNodes.empty()
    n = len(linear["labels"])
    for key in "intercept", "variance":
        for label, value in zip(linear["labels"], linear[key], strict=False):
            if type(value) not in (int, float):
                raise InvalidInputError(f"Node {label!r}: its {key} must be a number, not {value!r}.")
    try:
        position_types = set(map(type, linear["child"] + linear["parent"]))
        weight_types = set(map(type, linear["weight"]))
        if position_types - {int} or weight_types - {int, float}:
            raise ValueError("child and parent must hold positions, and weight numbers")
        ends = np.array(linear["child"], np.int64), np.array(linear["parent"], np.int64)
        B = sp.csr_array((np.array(linear["weight"], np.float64), ends), shape=(n, n))
        if B.nnz != len(linear["weight"]):
            raise ValueError("an arc is given twice")
        labels = _hashable(linear["labels"])
    except (ValueError, OverflowError, RecursionError) as error:
        raise InvalidInputError(f'"linear" is damaged: {error}.') from None
    return LinearNodes.checked(B, linear["intercept"], linear["variance"], list(labels))


def _near(error: Exception) -> str:
    """The node in whose line the text breaks off, if that can be told."""
    if not isinstance(error, json.JSONDecodeError):
        return ""
    _, found, rest = error.doc[: error.pos].rpartition('{"name": ')
    try:
        return f", at or after node {json.JSONDecoder().raw_decode(rest)[0]!r}" if found else ""
    except ValueError:
        return ""

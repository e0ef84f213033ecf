"""What .gal and .gwt share: lines of words under one header, and ids that are text."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from .._base.arrays import Integers, offsets
from .._base.labels import Labels
from .._base.matching import match_labels
from ..errors import InvalidInputError
from ._source import as_text, is_number, quote, require_within_limit, whole_number


class Lines(NamedTuple):
    """The lines below the header that aren't blank. Line k has the words from `starts[k]` to `starts[k + 1]`."""

    n: int
    header: str
    words: list[str]
    starts: Integers
    numbers: Integers

    def place(self, k: int) -> str:
        return f"line {self.numbers[k]}"

    def shown(self, k: int) -> str:
        return quote(" ".join(self.words[self.starts[k] : self.starts[k + 1]]))


def split_lines(data: bytes) -> Lines:
    text = as_text(data)
    lengths = np.fromiter(map(len, map(str.split, text.split("\n"))), np.int64)
    used = np.flatnonzero(lengths)
    if not len(used):
        raise InvalidInputError("it is empty.")
    words = text.split()
    starts = offsets(lengths[used])
    header = f"line {used[0] + 1}"
    head = words[: starts[1]]
    n = _node_count(head)
    if n is None:
        raise InvalidInputError(f"{header} must be the header `n` or `0 n layer field`, not {quote(' '.join(head))}.")
    require_within_limit(n, header)
    return Lines(n, header, words, starts[1:], used[1:] + 1)


def _node_count(head: list[str]) -> int | None:
    """The number of nodes in a header, or None if this is no header.

    A header is `n` or `flag n layer field`. The flag is mostly 0, and says nothing about the lines below.
    """
    if len(head) == 1:
        return whole_number(head[0])
    # Without a layer's name, another flag would be the first id of a file that has lost its header.
    has_layer = len(head) > 3 or (len(head) == 3 and not is_number(head[2]))
    if head[0] == "0" or (head[0].isdecimal() and has_layer):
        return whole_number(head[1])
    return None


def positions_in(ids: Sequence[Hashable], words: Sequence[Hashable]) -> Integers:
    """The position of each word among the ids, or −1 for a word that is no id."""
    table = dict(zip(ids, range(len(ids)), strict=True))
    return np.fromiter(map(table.get, words, repeat(-1)), np.int64, len(words))


def match(found: Sequence[Hashable], wanted: Labels) -> tuple[list[Hashable], Integers]:
    """The ids in the caller's order, spelled as in the file where it has them, and the places of those `found`."""
    positions = match_labels(wanted, found, "the file")
    ids = np.array(list(map(str, wanted)), object)
    ids[positions] = found
    if len(set(ids)) < len(ids):
        raise InvalidInputError(f"ids holds {_repeated(ids.tolist())!r} twice, once as text.")
    return ids.tolist(), positions


def as_ids(labels: Labels) -> list[str]:
    """Labels as words that read back as themselves, or for an integer as its digits."""
    ids = list(map(str, labels))
    for label, word in zip(labels, ids, strict=True):
        plain = isinstance(label, str | int | np.integer) and not isinstance(label, bool)
        if not plain or not word or " " in word or not word.isprintable():
            raise InvalidInputError(
                f"An id in a .gal or .gwt file must be an integer or printable text without spaces, which {label!r} "
                "is not. Rename the nodes with networkx.relabel_nodes."
            )
    if len(set(ids)) < len(ids):
        raise InvalidInputError(f"Two nodes would both be written as {_repeated(ids)!r}.")
    return ids


def _repeated(ids: Sequence[Hashable]) -> Hashable:
    return Counter(ids).most_common(1)[0][0]

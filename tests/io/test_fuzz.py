"""Whatever is done to a file's bytes, its reader gives a result or our error."""

import gzip
import io
import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse as sp

import sparsegmrf as sg
from sparsegmrf.cli._potential import read_potential
from sparsegmrf.cli._raster import read_raster
from tests.gmrf.test_storage import SAMPLE

ROUNDS = 150
WORDS = [
    b"",
    b"0",
    b"-1",
    b"1.5",
    b"1e400",
    b"1e18",
    b"nan",
    b"9" * 30,
    b"9" * 5000,
    b"1,5",
    b"x",
    b"h",
    b"node",
    b"NA",
]
MARKS = [*(bytes([byte]) for byte in b'\0\t\n\r\x0c "#%+,-.;=E\xff'), *(mark.encode() for mark in "²٣\xa0\u2028\ufeff")]
VALUES = [None, True, -1, 0, 3, 10**400, 1.5, float("nan"), "", "cg", [], [[]], [0, 0], {}, {"name": 1}]


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def mutated(data, rng):
    for _ in range(rng.randint(1, 3)):
        at, pieces = rng.randint(0, len(data)), re.split(rb"([\s,;]+)", data)
        pieces[rng.randrange(len(pieces))] = rng.choice(WORDS + pieces)
        data = rng.choice(
            [
                data[:at],
                data[:at] + data[at + rng.randint(1, 8) :],
                data[:at] + data[rng.randint(0, at) :],
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:at] + rng.choice(MARKS) + data[at:],
                b"".join(pieces),
            ]
        )
    return data


def with_mutated_array(data, rng):
    """An archive's checksums catch damaged bytes, so only this reaches the checks behind them."""
    with np.load(io.BytesIO(data)) as file:
        arrays = dict(file)
    name = rng.choice([*arrays, *[name for name in arrays if name in ("header", "labels.json")] * 15])
    array = arrays.pop(name)
    if array.dtype == np.uint8:
        arrays[name] = np.frombuffer(json.dumps(with_value(json.loads(array.tobytes()), rng)).encode(), np.uint8)
    elif array.dtype.kind in "if" and array.size and rng.random() < 0.6:
        arrays[name] = array
        array.flat[rng.randrange(array.size)] = rng.choice([-1, 0, 1, 2, 7, 2**31 - 1])
    elif rng.random() < 0.9:
        flat = array.ravel()
        arrays[name] = rng.choice([flat[:0], flat[1:], flat[::-1], flat[None], np.tile(flat, 2), flat.astype(str)])
    return written(np.savez, **arrays)


def with_value(tree, rng):
    if not (tree and isinstance(tree, dict | list)) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = with_value(tree[key], rng)
    return tree


def load_and_ask(path):
    field = sg.load(path)
    field.expand(field.mean()), field.var(), field.sample(rng=0), field.log_evidence()


def raster(path):
    read_raster(path, None, None)


def potential(path):
    read_potential(path, 3)


GRAPH = b"3\n1 1 2\n2 2 1 3 # middle\n3 1 2\n"
MARKET = b"%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 4\n1 1 2\n2 1 -1.5E-1\n2 2 1.4E+0\n3 3 2\n"
FILES = {
    "text.graph": (sg.io.read_graph, GRAPH),
    "zipped.graph": (sg.io.read_graph, gzip.compress(GRAPH, mtime=0)),
    "binary.graph": (sg.io.read_graph, np.array([-1, 3, 1, 1, 2, 2, 2, 1, 3, 3, 1, 2], "<i4").tobytes()),
    "map.gal": (sg.io.read_graph, b"0 4 map id\n10 1\n02\n02 2\n10 7\nc 0\n\n7 1\n02\n"),
    "ids.gal": (lambda path: sg.io.read_graph(path, ids=[2, 10], union=True), b"2\n10 1\n02\n02 1\n10\n"),
    "map.gwt": (lambda path: sg.io.read_graph(path, weight=True), b"0 3 map id\na b 2.5\nb a 2.5\nc c 0\n"),
    "ids.gwt": (lambda path: sg.io.read_graph(path, ids=[1, 2, 3]), b"0 3 map id\n1 02 2.5\n02 1 2.5\n"),
    "sparse.mtx": (sg.io.read_matrix, MARKET),
    "pattern.mtx": (sg.io.read_matrix, b"%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 1\n2 1\n"),
    "dense.mtx": (sg.io.read_matrix, b"%%MatrixMarket matrix array real symmetric\n2 2\n2\n-1\n2e0\n"),
    "h.csv": (potential, b"node,h\n1,0.5\n0,-1\n2,2e0\n"),
    "column.csv": (potential, b"1.5\n2\n3\n"),
    "cells.csv": (raster, b"1.5,2,\n4,NA,6\n7,8,9\n"),
    "named.csv": (raster, b'"";"V1";"V2"\n"1";1,5;NA\n"2";3;4\n'),
    "cells.npy": (raster, written(np.save, np.eye(3))),
    "field.npz": (load_and_ask, SAMPLE.read_bytes()),
} | {
    f"{form}.npz": (sg.io.read_matrix, written(sp.save_npz, sp.csr_array(np.tri(4)).asformat(form)))
    for form in ("csr", "csc", "coo", "dia", "bsr")
}


def damaged(name, seed):
    rng, data = random.Random(seed), FILES[name][1]
    return with_mutated_array(data, rng) if name.endswith(".npz") and seed % 4 else mutated(data, rng)


@pytest.mark.filterwarnings("ignore::sparsegmrf.IllConditionedWarning")
@pytest.mark.parametrize("name", FILES)
def test_bad_bytes_give_our_error(saved, name):
    read, whole = FILES[name]
    read(saved(name, whole))
    for seed in range(ROUNDS // 3 if name.endswith(".npz") else ROUNDS):
        with suppress(sg.GMRFError):
            read(saved(name, damaged(name, seed)))

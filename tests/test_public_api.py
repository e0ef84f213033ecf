"""Programs written against a release keep working. tests/releases holds what each release offered."""

import hashlib
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import sparsegmrf as sg
from tests import api

RELEASES = Path(__file__).with_name("releases")
# A release's lists never change. If a test fails against one, mend the code.
DIGESTS = {
    "7080429.txt": "416bc426f6e9ac6b38b4ba1ec836540ecb283b7718cd7536da558d657b39aefd",
    "7080429.abstract.txt": "42fde00965435551473976948d10c1db98569172628f48648df8d6d70f094065",
}


def test_the_list_of_todays_surface_is_up_to_date():
    listed = api.TODAY.read_text(encoding="utf-8").splitlines()
    assert api.surface("sg", sg) == listed, "If the change is meant, run: python -m tests.api"


def test_no_releases_list_was_edited_or_removed():
    # Reading as text undoes the line ends of a checkout on Windows.
    texts = {path.name: path.read_text(encoding="utf-8") for path in RELEASES.glob("*.txt")}
    assert {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()} == DIGESTS


@pytest.mark.parametrize("release", sorted({name.partition(".")[0] for name in DIGESTS}))
def test_every_call_that_a_release_allowed_still_binds(release):
    lines = (RELEASES / f"{release}.txt").read_text(encoding="utf-8").splitlines()
    abstract = (RELEASES / f"{release}.abstract.txt").read_text(encoding="utf-8").splitlines()
    assert list(api.breaks(lines, abstract, "sg", sg)) == []


TOY = """
from abc import ABC, abstractmethod
__all__ = ["Failure", "Shape", "rows", "solve", "total"]
def solve(J, h=None, *, tol=1e-08): ...
def rows(start, /, **settings): ...
def total(*parts): ...
class Failure(ValueError): ...
class Shape(ABC):
    @abstractmethod
    def area(self): ...
    @property
    def n(self): ...
    def draw(self): ...
"""


def toy_breaks(old, new):
    def package(source):
        module = ModuleType("toy")
        exec(source, vars(module))
        return module

    assert old in TOY
    released = package(TOY)
    lists = api.surface("toy", released), api.abstract_methods("toy", released)
    return list(api.breaks(*lists, "toy", package(TOY.replace(old, new))))


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (', "solve"', "", "toy.solve is gone"),
        ("def draw", "def plot", "toy.Shape.draw is gone"),
        ("J, h=None", "h, J=None", "toy.solve no longer takes J as it did"),
        ("J, h=None", "J, mean=None, h=None", "toy.solve no longer takes h as it did"),
        ("h=None, *,", "*, h=None,", "toy.solve no longer takes h as it did"),
        ("J, h=None", "J, /, h=None", "toy.solve no longer takes J as it did"),
        ("tol=", "rtol=", "toy.solve no longer takes tol as it did"),
        ("1e-08", "1e-06", "toy.solve has changed the default of tol"),
        ("h=None", "h", "toy.solve has changed the default of h"),
        ("tol=1e-08", "tol=1e-08, rng", "toy.solve newly requires rng"),
        (", **settings", "", "toy.rows no longer takes **settings"),
        ("start, /,", "start,", "toy.rows no longer passes on a keyword named start"),
        ("*parts", "first=0, *parts", "toy.total has a new parameter before *parts"),
        ("ValueError", "RuntimeError", "toy.Failure no longer derives from ValueError"),
        ("class Failure(ValueError)", "def Failure()", "toy.Failure is no longer a class"),
        ("def draw", "@abstractmethod\n    def draw", "toy.Shape.draw is newly abstract"),
        ("def draw", "@abstractmethod\n    def _new(self): ...\n    def draw", "toy.Shape._new is newly abstract"),
        ("def draw", "def __init__(self, n): ...\n    def draw", "toy.Shape.__init__ newly requires n"),
        ("def draw", "@property\n    def draw", "toy.Shape.draw can no longer be called"),
        ("@property", "", "toy.Shape.n has become a function"),
    ],
)
def test_a_change_that_breaks_a_call_is_found(old, new, fault):
    assert fault in toy_breaks(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tol=1e-08", "step=None, tol=1e-08"),
        ("J, h=None", "J=None, h=None"),
        ("start, /", "first, /"),
        ("ValueError", "UnicodeError"),
        ("@abstractmethod\n", "\n"),
        ("def draw", "def plot(self, ax): ...\n    def draw"),
    ],
)
def test_a_change_that_only_allows_more_passes(old, new):
    assert toy_breaks(old, new) == []


def test_importing_the_package_loads_only_numpy_and_scipy():
    code = "import sys, sparsegmrf; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numba", "llvmlite", "pandas", "networkx", "pymetis", "matplotlib", "threadpoolctl", "tqdm"}
    assert not loaded & {"narwhals", "psutil"}


def test_no_module_shares_its_name_with_something_that_its_package_exports():
    for module in pkgutil.walk_packages(sg.__path__, "sparsegmrf."):
        package, _, name = module.name.rpartition(".")
        assert module.ispkg or name not in getattr(import_module(package), "__all__", ())

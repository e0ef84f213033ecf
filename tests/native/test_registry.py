"""Every kernel of the package adds itself to the registry."""

import ast
import importlib
from pathlib import Path

import sparsegmrf as sg
from sparsegmrf._native.registry import registered_kernels

PACKAGE = Path(sg.__file__).parent
COMPILERS = {"kernel", "jit", "njit", "vectorize", "guvectorize", "cfunc"}


def compiled_functions():
    """The module and name of each function that the source hands to a compiler, by `@kernel` or past it."""
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for decorator in getattr(node, "decorator_list", []):
                name = ast.unparse(decorator).partition("(")[0]
                if name.removeprefix("numba.") in COMPILERS:
                    yield module, node.name


def test_the_registry_holds_exactly_the_kernels_in_the_source():
    expected = {
        f"{module}.{name}": getattr(importlib.import_module(module), name) for module, name in compiled_functions()
    }
    found = {name: kernel for name, kernel in registered_kernels().items() if name.startswith("sparsegmrf.")}
    assert "sparsegmrf.solvers.supernodal.numeric._work_on" in expected
    assert found == expected

"""Our densities and gradients in other tools. `bridges.jax`, `.torch` and `.pymc` each need their extra."""

from importlib import import_module as _import_module

# A star import shouldn't need every extra, so the three are left out.
__all__: list[str] = []


def __getattr__(name: str) -> object:
    if name in ("jax", "pymc", "torch"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

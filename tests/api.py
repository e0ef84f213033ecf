"""The public surface as lines of text, and what in it breaks a release's. `python -m tests.api` rewrites its list."""

import ast
import inspect
from inspect import Parameter
from pathlib import Path

import sparsegmrf as sg

TODAY = Path(__file__).with_name("public_api.txt")
# Their arguments are private objects, so no user calls them.
EXEMPT = {"sg.inference.Fit.__init__", "sg.networks.QueryResult.__init__"}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def members(name, thing):
    """Every public name under `thing`, with its object."""
    if inspect.ismodule(thing):
        for member in sorted(thing.__all__):
            yield from members(f"{name}.{member}", getattr(thing, member))
        return
    yield name, thing
    if inspect.isclass(thing):
        found = {member for base in _ours(thing) for member in (*vars(base), *inspect.get_annotations(base))}
        for member in sorted(found):
            if not member.startswith("_") or member == "__init__":
                yield from members(f"{name}.{member}", getattr(thing, member, None))


def surface(name, module):
    return [_line(*member) for member in members(name, module)]


def abstract_methods(name, module):
    """What a subclass of each public class has to define."""
    classes = [(path, thing) for path, thing in members(name, module) if inspect.isclass(thing)]
    return [f"{path}.{method}" for path, kind in classes for method in sorted(getattr(kind, "__abstractmethods__", ()))]


def signature(function):
    return str(
        inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in _parameters(function)])
    )


def breaks(lines, abstract, name, module):
    """Why programs written for a release's `lines` and `abstract` methods might fail with today's `module`."""
    today = dict(members(name, module))
    released = {line.removeprefix("class ").partition("(")[0]: line for line in lines}
    for path, line in released.items():
        if path in EXEMPT:
            continue
        if path not in today:
            yield f"{path} is gone"
        else:
            yield from (f"{path} {fault}" for fault in _faults(line, today[path]))
    for path in today.keys() - released.keys():
        owner, _, member = path.rpartition(".")
        if owner in released and member == "__init__":
            yield from (f"{path} {fault}" for fault in _call_faults([], _parameters(today[path])))
    for path in abstract_methods(name, module):
        if path.rpartition(".")[0] in released and path not in abstract:
            yield f"{path} is newly abstract"


def _ours(kind):
    package = kind.__module__.partition(".")[0]
    return [base for base in kind.__mro__ if base.__module__.partition(".")[0] == package]


def _is_function(thing):
    return inspect.isroutine(thing) and callable(thing)


def _parameters(function):
    return [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]


def _line(name, thing):
    if not inspect.isclass(thing):
        return name + signature(thing) if _is_function(thing) else name
    if not issubclass(thing, Exception):
        return f"class {name}"
    bases = [base.__name__ for base in thing.__mro__[1:] if base not in _ours(thing)[2:]]
    return f"class {name}({', '.join(bases[: bases.index('Exception') + 1])})"


def _faults(line, thing):
    inside = line.partition("(")[2].removesuffix(")")
    if line.startswith("class "):
        if not inspect.isclass(thing):
            yield "is no longer a class"
            return
        bases = {base.__name__ for base in thing.__mro__}
        yield from (f"no longer derives from {base}" for base in inside.split(", ") if base and base not in bases)
    elif "(" not in line:
        if _is_function(thing):
            yield "has become a function"
    elif not callable(thing):
        yield "can no longer be called"
    else:
        yield from _call_faults(_parse(inside), _parameters(thing))


def _parse(text):
    """The parameters of a listed signature. Each default is its text."""
    source = f"def listed({text}): pass"
    function = ast.parse(source).body[0]
    arguments = function.args
    for defaults in arguments.defaults, arguments.kw_defaults:
        defaults[:] = [node and ast.Constant(ast.get_source_segment(source, node)) for node in defaults]
    scope = {}
    exec(ast.unparse(function), scope)
    return _parameters(scope["listed"])


def _call_faults(old, new):
    by_name = {parameter.name: parameter for parameter in new if parameter.kind not in _VARIADIC}
    by_place = [parameter for parameter in new if parameter.kind in _POSITIONAL]
    matched = set()
    for place, was in enumerate(old):
        if was.kind in _VARIADIC:
            if was.kind not in {parameter.kind for parameter in new}:
                yield f"no longer takes {was}"
            elif was.kind == Parameter.VAR_POSITIONAL and len(by_place) > place:
                yield f"has a new parameter before {was}"
            continue
        if was.kind == Parameter.KEYWORD_ONLY:
            now = by_name.get(was.name)
        else:
            now = by_place[place] if place < len(by_place) else None
        if now is None:
            yield f"no longer takes {was.name} as it did"
            continue
        matched.add(now.name)
        if was.kind == Parameter.POSITIONAL_ONLY:
            takes_any_keyword = old[-1].kind == Parameter.VAR_KEYWORD
            if takes_any_keyword and now.kind != was.kind:
                yield f"no longer passes on a keyword named {now.name}"
        elif now.name != was.name or now.kind == Parameter.POSITIONAL_ONLY:
            yield f"no longer takes {was.name} as it did"
        if was.default is not was.empty and repr(now.default) != was.default:
            yield f"has changed the default of {was.name}"
    for parameter in by_name.values():
        if parameter.name not in matched and parameter.default is parameter.empty:
            yield f"newly requires {parameter.name}"


if __name__ == "__main__":
    TODAY.write_text("\n".join(surface("sg", sg)) + "\n", encoding="utf-8", newline="\n")

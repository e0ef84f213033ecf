"""Print the oldest series that pyproject.toml allows of each dependency, and of the named libraries in its extras."""

import sys
import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement


def oldest(requirement: Requirement) -> str:
    (bound,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}=={bound}.*{marker}"


project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
optional = [Requirement(line) for line in chain(*project["optional-dependencies"].values())]
by_name = {requirement.name: requirement for requirement in optional}
wanted = [Requirement(line) for line in project["dependencies"]] + [by_name[name] for name in sys.argv[1:]]
print("\n".join(map(oldest, wanted)))

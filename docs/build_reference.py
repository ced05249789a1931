"""Write api.md from the docstrings of the top-level names: python docs/build_reference.py"""

import dataclasses
import functools
import inspect
import re
from pathlib import Path

import detection
import stereo

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

The top-level names of both packages, written from their docstrings by `docs/build_reference.py`.
"""


def parameters(function) -> str:
    """A signature without its annotations, which the docstrings say better."""
    bare = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in ("self", "cls")
    ]
    return re.sub(r"<.*?>", "...", str(inspect.Signature(bare)))


def prose(thing) -> str:
    """A docstring, with the entries of its sections as lists."""
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(thing.__doc__ or ""))
    return re.sub(r"^ {4}(\w+(?:, \w+)*):", r"- `\1`:", text, flags=re.MULTILINE)


def members(kind: type):
    """Yield a line for each documented method and property, inherited ones included."""
    own = [vars(base) for base in reversed(kind.__mro__) if base.__module__.startswith(("stereo.", "detection."))]
    documented = {name: member for names in own for name, member in names.items() if member.__doc__}
    for name, member in documented.items():
        function = getattr(member, "__func__", member)
        is_property = isinstance(member, property | functools.cached_property)
        if (name == "__call__" or not name.startswith("_")) and (is_property or inspect.isfunction(function)):
            text = prose(function).replace("\n", "\n  ").replace("\n  \n", "\n\n")
            yield f"- `.{name}{'' if is_property else parameters(function)}`: {text}"


def entry(package, name: str) -> str:
    thing = getattr(package, name)
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    parts = [f"### {package.__name__}.{name}", "" if is_error else f"`{name}{parameters(thing)}`", prose(thing)]
    if dataclasses.is_dataclass(thing):
        parts.append("Its arguments are also its attributes.")
    if inspect.isclass(thing) and (lines := list(members(thing))):
        parts.append("Methods and properties:\n" + "\n".join(lines))
    return "\n\n".join(filter(None, parts))


def reference() -> str:
    parts = [INTRODUCTION.strip()]
    for package in (stereo, detection):
        parts += [f"## {package.__name__}", *(entry(package, name) for name in sorted(package.__all__, key=str.lower))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

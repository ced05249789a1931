"""The command line."""

import importlib
import pkgutil

from stereo.cli import commands
from stereo.cli.shell import build_app

app = build_app(
    "Rigsight",
    [
        getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name)
        for module in pkgutil.iter_modules(commands.__path__)
    ],
)

"""Markdown tables."""

import numpy as np


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)
    print()


def _cell(value):
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    return "fails" if np.isnan(value) else np.format_float_positional(value, 3, fractional=False, trim="-")

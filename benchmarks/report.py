"""Printing a benchmark's figures, and holding them to their targets."""

import sys

from rich.console import Console
from rich.table import Table, box


def table(headings, rows):
    drawn = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        drawn.add_row(*map(_cell, row))
    Console(width=120, highlight=False, markup=False).print(drawn)


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:#.3g}"


class Targets:
    def __init__(self):
        self._rows = []

    def at_least(self, name, value, target):
        self._add(name, value, f"{target:g} or more", value >= target)

    def at_most(self, name, value, target):
        self._add(name, value, f"{target:g} or less", value <= target)

    def under(self, name, value, target):
        self._add(name, value, f"under {target:g}", value < target)

    def _add(self, name, value, target, met):
        self._rows.append((name, value, target, "met" if met else "MISSED"))

    def finish(self):
        """Exits, with 1 if a target was missed."""
        table(["Measure", "Result", "Target", ""], self._rows)
        sys.exit(any(row[-1] == "MISSED" for row in self._rows))

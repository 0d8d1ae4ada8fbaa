"""python -m benchmarks [TOPIC...]: prints a Markdown table for each topic, and exits 1 if a target is missed."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import benchmarks
from benchmarks.harness import Figure


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def row(figure: Figure) -> str:
    target = f"≤ {figure.at_most:.3g}" if figure.at_most else f"≥ {figure.at_least:.3g}" if figure.at_least else ""
    value, baseline = amount(figure.value, figure.unit), amount(figure.baseline, figure.unit)
    verdict = target if figure.holds else f"{target} **missed**"
    return f"| {figure.what} | {value} | {figure.against} | {baseline} | {figure.ratio:.3g} | {verdict} |"


def main(wanted: list[str]) -> int:
    names = [module.name for module in iter_modules(benchmarks.__path__) if module.name != "__main__"]
    topics = {name: module for name in names if hasattr(module := import_module(f"benchmarks.{name}"), "figures")}
    if unknown := [name for name in wanted if name not in topics]:
        sys.exit(f"No such topic: {', '.join(unknown)}. There are: {', '.join(topics)}.")
    missed = 0
    for name in wanted or topics:
        print(f"\n### {name}\n\n| Measured | | Baseline | | Ratio | Target |\n|---|--:|---|--:|--:|---|", flush=True)
        for figure in topics[name].figures():
            print(row(figure), flush=True)
            missed += not figure.holds
    return 1 if missed else 0


sys.exit(main(sys.argv[1:]))

"""Measures the doubts on whole projects, and prints the tables of docs/rule.md.

    python benchmarks/doubts.py [--faults N] [--winners N]

Exits 1 if over 5% of one fault's A/A tests ship, or doubts hold over 3% of the true winners.
"""

import argparse
import itertools
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from projects import Sandbox
from shops import FAULTS, Shop, harmless_mess

SPLITS = ((1, 1), (4, 1), (1, 1, 1))
SHOPS = list(itertools.product((2_000, 10_000, 50_000), SPLITS, (0.02, 0.1, 0.3)))


def run(shop: Shop) -> tuple[str, str | None, list[tuple[str, str]]]:
    with tempfile.TemporaryDirectory() as folder:
        project = shop.write(Sandbox(Path(folder)))
        project.run()
        [(verdict, arm)] = project.rows("select verdict, verdict_arm from experiments")
        return verdict, arm, project.rows("select doubt, text from doubts")


def faults(runs: int) -> bool:
    print("| fault | doubt raised | numbers favour `ship` | ship |\n|---|---|---|---|")
    worst = 0
    for number, (fault, doubt) in enumerate(FAULTS.items()):
        seen = Counter()
        for index, (units, split, rate) in zip(range(runs), itertools.cycle(SHOPS)):
            fault(shop := Shop([number, index], units, rate, split=split))
            verdict, arm, doubts = run(shop)
            seen["doubt"] += doubt in dict(doubts)
            seen["favoured"] += verdict in ("ship", "hold") and arm not in (None, "A")
            seen["ship"] += verdict == "ship"
        raised = f"`{doubt}` in {seen['doubt']}" if doubt else "none needed"
        name = fault.__name__.replace("_", " ")
        print(f"| {name} | {raised} | {seen['favoured']} | {seen['ship']} |", flush=True)
        worst = max(worst, seen["ship"])
    return worst <= 0.05 * runs


def winners(runs: int) -> bool:
    """The lift is about four standard errors, so that most have only just become decidable."""
    seen = Counter()
    for index, (units, split, rate) in zip(range(runs), itertools.cycle(SHOPS)):
        variance = (1 - rate) / (rate * units) * sum(split) * (1 / split[0] + 1 / split[-1])
        weekend, span = (1, 0.2, 0, 0.5)[index % 4], (10, 14, 21, 9, 28)[index % 5]
        shop = Shop([99, index], units, rate, 4.5 * variance**0.5, split, span, weekend)
        harmless_mess(shop)
        verdict, _, doubts = run(shop)
        seen[verdict] += 1
        for doubt, text in doubts:
            print(f"run {index}, {verdict}: {doubt}: {text}", flush=True)
    decided = seen["ship"] + seen["hold"]
    print(f"\nOf {decided} winners that the rule would ship, doubts hold {seen['hold']}. {seen}")
    return seen["hold"] <= 0.03 * decided


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--faults", type=int, default=len(SHOPS), help="runs for each fault")
    parser.add_argument("--winners", type=int, default=8 * len(SHOPS))
    arguments = parser.parse_args()
    logging.disable(logging.ERROR)
    kept = [
        table(runs)
        for table, runs in zip((faults, winners), vars(arguments).values(), strict=True)
        if runs
    ]
    sys.exit(not all(kept))

"""Runs the suites named on the command line, or all: each suite_NAME.py has a run()."""

import importlib
import sys
from pathlib import Path

import toolbox
from measure import WORK


def main() -> int:
    known = sorted(path.stem.removeprefix("suite_") for path in Path(__file__).parent.glob("suite_*.py"))
    names = sys.argv[1:] or known
    if not set(names) <= set(known):
        print(f"usage: ./dev bench [{'|'.join(known)}]...", file=sys.stderr)
        return 2
    WORK.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"\n## {name}\n\n| Measure | Rootward | Peers | Target |\n|---|---|---|---|", flush=True)
        try:
            importlib.import_module(f"suite_{name}").run()
        except toolbox.Unavailable as reason:
            print(f"bench: {reason}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

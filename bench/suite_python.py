"""CPython, with no flag for Rootward, and -X perf for the peers where the interpreter has it.

The slowdown is that of parsing and copying syntax trees some 40 Python frames deep.
"""

import toolbox
import workloads
from measure import Command
from runtime_rows import DEPTH, depth_row, whole_row
from slowdown import slowdown_row

RECURSION = f"""import sys, time
def at_bottom():
    while time.process_time() < 1:
        sum(range(1000))
def recurse(depth):
    return at_bottom() if depth == 1 else recurse(depth - 1)
sys.setrecursionlimit(10000)
recurse({DEPTH})
"""

# Distinct functions cost more to capture than a recursion.
FIXED_WORK = """import argparse, ast, copy, time
with open(argparse.__file__) as module:
    source = module.read()
def level0():
    start = time.process_time()
    for _ in range(25):
        ast.dump(copy.deepcopy(ast.parse(source)))
    print(time.process_time() - start)
for level in range(1, 21):
    exec(f"def level{level}(): level{level - 1}()")
level20()
"""


def with_trampolines(command: list[str]) -> list[str]:
    return ["env", "PYTHONPERFSUPPORT=1", *command]


def run() -> None:
    pythons = {"3.11": "/usr/bin/python3"}
    for version in ("3.12", "3.13", "3.14"):
        pythons[version] = str(toolbox.conda(f"python{version}") / "python3")
    for version, python in pythons.items():
        command = [python, workloads.source("recursion.py", RECURSION)]
        depth_row(f"Python {version}", command, "recurse", "at_bottom", with_trampolines(command))
    for name in ("py311", "py313"):
        whole_row(name, workloads.command(name), with_trampolines(workloads.command(name)))
    for version in ("3.11", "3.13"):
        slowdown_row(f"Python {version}", [pythons[version], workloads.source("fixed_work.py", FIXED_WORK)])
    # py-spy stops the program at each sample, which only wall time shows. It falls behind at 999 Hz.
    spy: Command = [toolbox.conda("py-spy") / "py-spy", "record", "--native", "--subprocesses", "-r", 99,
                    "-o", "py-spy.svg", "--"]
    timed = workloads.source("timed_work.py", FIXED_WORK.replace("process_time", "perf_counter"))
    slowdown_row("Python 3.11, wall time", [pythons["3.11"], timed], 99, ("py-spy --native", spy))

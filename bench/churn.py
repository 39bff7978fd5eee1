"""churn.py SECONDS PROGRAM: short processes without end, about half a core's worth.

PROGRAM is tests/programs/known_path.c, built. Each round runs a copy of it that was never run before,
along a new path, beside stock programs and an interpreter with new code.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time

SCRIPT = "def round_{0}(n): return sum(range(50000)) if n == 0 else round_{0}(n - 1)\nround_{0}(200)"
JAVASCRIPT = "function f{0}(n) {{ return n && f{0}(n - 1) }} f{0}(999)"


def run_round(number: int, program: str, folder: str) -> None:
    copy = shutil.copy(program, f"{folder}/job_{number}")
    subprocess.run([copy, str(50 + number % 400), "0.001", "4"], check=True, stdout=subprocess.DEVNULL)
    os.unlink(copy)
    subprocess.run("ls -l /usr/bin | sort | gzip | sha256sum", shell=True, stdout=subprocess.DEVNULL)
    if number % 4 == 0:
        subprocess.run([sys.executable, "-S", "-c", SCRIPT.format(number)], check=True)
    if number % 100 == 0:
        subprocess.run(["node", "-e", JAVASCRIPT.format(number)], check=True)


def main() -> None:
    end = time.monotonic() + float(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        number = 0
        while (start := time.monotonic()) < end:
            run_round(number, sys.argv[2], folder)
            time.sleep(min(0.05, time.monotonic() - start))
            number += 1
    print(number)


if __name__ == "__main__":
    main()

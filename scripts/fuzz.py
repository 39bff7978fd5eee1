"""Runs libFuzzer on each parser, one at a time.

A campaign lasts ten minutes of the fuzzer's own CPU time, and adds to a corpus in the user's cache.
--short does the same fixed number of runs from the same seeds each time, and keeps nothing.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fuzz_seeds
from toolbox import CACHE

# Each target's runs under --short: a few seconds' worth.
SHORT_RUNS = {"perf_data": 3000, "text": 4000, "pprof": 5000, "recording": 4000, "cfi": 4000,
              "jitdump": 6000, "go": 4000, "elf": 1500, "v8": 2000}

# The time limit is of the wall clock, and so must allow for a busy machine.
LIMITS = ["-max_len=24000", "-timeout=60", "-rss_limit_mb=1024", "-reload=0", "-print_funcs=0",
          "-print_final_stats=1"]

# Compared values include addresses, which would make each run take another course.
REPEATABLE = ["-seed=1", "-use_cmp=0"]


def fixed_addresses() -> list[str]:
    """libFuzzer counts the stack's depth as coverage. A container may forbid fixing where it starts."""
    prefix = ["setarch", "--addr-no-randomize"]
    return prefix if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0 else []


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(command: list[str], log: Path, seconds: float | None) -> tuple[int, float]:
    """Gives the exit status and the CPU time."""
    options = {"ASAN_OPTIONS": "quarantine_size_mb=64:malloc_context_size=8",
               "UBSAN_OPTIONS": "print_stacktrace=1"}
    with log.open("w") as output:
        fuzzer = subprocess.Popen(command, stdout=output, stderr=output, env=options | dict(os.environ))
    while True:
        ended, status, usage = os.wait4(fuzzer.pid, os.WNOHANG)
        if ended:
            fuzzer.returncode = os.waitstatus_to_exitcode(status)
            return fuzzer.returncode, usage.ru_utime + usage.ru_stime
        if seconds is not None and cpu_seconds(fuzzer.pid) >= seconds:
            os.kill(fuzzer.pid, signal.SIGUSR1)  # libFuzzer then finishes its input, and exits with 0.
            seconds = None
        time.sleep(0.2)


def fuzz(program: Path, name: str, seeds: Path, corpus: Path, seconds: float | None) -> bool:
    """`seconds` is None for the short pass."""
    findings = program.parent / "findings"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    extent = [f"-runs={SHORT_RUNS[name]}", *REPEATABLE] if seconds is None else []
    command = [str(program), f"--target={name}", *LIMITS, *extent, f"-artifact_prefix={findings}/{name}-",
               str(corpus), str(seeds)]
    if seconds is None:
        command = fixed_addresses() + command
    log = program.parent / f"{name}.log"
    status, used = run_for(command, log, seconds)
    text = log.read_text(errors="replace")
    runs, edges = (int((re.findall(pattern, text) or ["0"])[-1])
                   for pattern in (r"number_of_executed_units: (\d+)", r" cov: (\d+)"))
    print(f"{name:10} {used / 60:5.1f} CPU minutes {runs:11,} runs {edges:7,} edges  "
          + ("no findings" if status == 0 else "FAILED"), flush=True)
    if status != 0:
        print("\n".join([line for line in text.splitlines() if not re.match(r"#\d+\t", line)][-80:]))
        for finding in re.findall(r"Test unit written to (\S+)", text):
            print(f"To see it again: {program} --target={name} {finding}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--short", action="store_true", help="the seeded pass that CI runs")
    parser.add_argument("--minutes", type=float, default=10, help="CPU time for each target")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SHORT_RUNS))
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(SHORT_RUNS):
        parser.error(f"there is no target {min(unknown)}; choose among {', '.join(SHORT_RUNS)}")
    program = arguments.build.resolve() / "fuzz_parsers"
    passed = True
    with tempfile.TemporaryDirectory(prefix="rootward-fuzz-") as scratch:
        for name in arguments.names or SHORT_RUNS:
            seeds = fuzz_seeds.write(name, program, Path(scratch))
            corpus = (Path(scratch) if arguments.short else CACHE) / "fuzz" / name
            passed &= fuzz(program, name, seeds, corpus, None if arguments.short else arguments.minutes * 60)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

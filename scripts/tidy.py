"""Runs clang-tidy on a build's translation units, the BPF programs and the tests' programs.

usage: tidy.py BUILD [FOLDER...]; a FOLDER such as `unwind` selects the units with it in their path.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RUNTIME_HEADERS = ("<jni.h>", "<Python.h>", "<caml/")


def jobs(build: Path) -> dict[str, list[str]]:
    """The arguments for each file to check."""
    units = [entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())]
    found = {unit: ["-p", str(build), unit] for unit in units if "/embedded/" not in unit}
    multiarch = subprocess.check_output(["gcc", "-print-multiarch"], text=True).strip()
    for source in map(str, Path("src").rglob("*.bpf.c")):
        found[source] = [source, "--", "-target", "bpf", "-Isrc", f"-I{build}/embedded",
                         f"-I/usr/include/{multiarch}", f"-D__{multiarch.split('-')[0]}__"]
    for source in map(str, Path("tests/programs").rglob("*.c*")):
        # These exist to recurse, and some include a runtime's headers, which only their test can find.
        text = Path(source).read_text()
        if source.endswith((".c", ".cc")) and not any(header in text for header in RUNTIME_HEADERS):
            standard = ["-std=c++20"] if source.endswith(".cc") else []
            found[source] = ["--checks=-misc-no-recursion", source, "--", *standard]
    return found


def check(arguments: list[str]) -> bool:
    command = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    folders = sys.argv[2:] or [""]
    selected = [arguments for name, arguments in jobs(Path(sys.argv[1])).items()
                if any(folder in os.path.relpath(name) for folder in folders)]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        failures = list(pool.map(check, selected)).count(False)
    print(f"clang-tidy: {len(selected)} units checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

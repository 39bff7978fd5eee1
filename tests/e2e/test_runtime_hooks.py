"""The BPF program's hooks for Python and Go, on older kernels."""

import zipfile
from pathlib import Path

import guest
import pytest
from harness import folded, info, weight
from test_go import MAIN, go_program, has  # noqa: F401

SCRIPT = """import time
def spin():
    while time.process_time() < end: sum(range(1000))
def recurse(depth): return spin() if depth == 1 else recurse(depth - 1)
end = time.process_time() + 0.5
recurse(300)"""


@pytest.mark.guest
@pytest.mark.parametrize("kernel", guest.KERNELS)
def test_python_and_go_stacks(kernel, go_program, tmp_path):  # noqa: F811
    with zipfile.ZipFile("library.zip", "w") as library:  # The least that the interpreter starts with.
        for name in ("__init__", "aliases", "utf_8", "ascii"):
            library.write(f"/usr/lib/python3.11/encodings/{name}.py", f"encodings/{name}.py")
    record = "rootward record -F 100 --copy-share 100 -o"
    settings = "PYTHONHOME=/ PYTHONPATH=/bin/library.zip"
    steps = {"python": f"{settings} {record} /out/python -- python3.11 -Sc '{SCRIPT}'",
             "go": f"{record} /out/go -- stacks allocate allocate allocate allocate"}
    programs = ["/usr/bin/python3.11", Path("library.zip").resolve(), go_program("1.19", "stacks")]
    outcome = guest.boot(kernel, tmp_path, steps, programs)
    assert [outcome[name].status for name in steps] == [0, 0], [outcome[name].stderr for name in steps]
    assert info(outcome.files / "python")["properties"]["capture"] == "bpf", outcome["python"].stderr

    python = folded(outcome.files / "python")
    assert {(stack[1], stack.count("recurse")) for stack in python if "spin" in stack} == {("_start", 300)}
    assert weight(folded(outcome.files / "go"), lambda stack: has(stack, *MAIN, "runtime.systemstack")) > 0

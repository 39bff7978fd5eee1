"""The BPF program's hooks for the runtimes on older kernels, and the pages that NUMA balancing hides."""

import json
import re
import zipfile

import guest
import pytest
import test_ocaml
from harness import folded, info, weight, whole_share
from test_go import MAIN, go_program, has  # noqa: F401
from test_goroutines import assert_labels_are_those_of_the_instant

pytestmark = pytest.mark.guest

# The kernel leaves the pages of a process with one thread alone.
SCRIPT = """import _thread, sys, time
sys.setrecursionlimit(20000)
def spin():
    while time.process_time() < end: sum(range(1000))
def recurse(depth): return spin() if depth == 1 else recurse(depth - 1)
_thread.start_new_thread(time.sleep, (600,))
end = time.process_time() + {}
recurse({})"""

RECORD = "rootward record -F 100 --copy-share 100 -o"
PYTHON = "env PYTHONHOME=/ PYTHONPATH=/bin/library.zip python3.11 -Sc"
TWO_NODES = "numa=fake=2 numa_balancing=disable transparent_hugepage=madvise"
# Before Linux 5.13 its settings were sysctls.
START_BALANCING = ("mount -t debugfs d /sys/kernel/debug; sysctl -w kernel.numa_balancing=1;"
                   " cd /sys/kernel/debug/sched/numa_balancing || cd /proc/sys/kernel;"
                   " for setting in *scan_delay_ms *scan_period_min_ms; do echo 100 >$setting; done")


def counting(counter, command):
    look = f"grep {counter} /proc/vmstat"
    return f"{look}; {command} >/dev/null && {look}"


STEPS = {
    "python": f"{RECORD} /out/python -F 19 -- {PYTHON} '{SCRIPT.format(0.5, 10000)}'",
    "go": f"{RECORD} /out/go -- stacks allocate allocate allocate allocate",
    "labels": f"{RECORD} /out/labels -F 300 --for 1500ms -- parked labels",
    "ocaml": f"{RECORD} /out/ocaml -- ocaml_stacks callbacks noalloc",
    "balance": START_BALANCING,
    "doctor": "rootward doctor --json",
    "hidden_python": counting("numa_pte_updates",
                              f"{RECORD} /out/hidden_python -- {PYTHON} '{SCRIPT.format(1.5, 300)}'"),
    "hidden_go": counting("numa_pte_updates", f"{RECORD} /out/hidden_go --for 2s -- stacks wait"),
    "huge": counting("numa_huge_pte_updates", f"{RECORD} /out/huge -F 10 -- shapes huge_pages"),
    "traced": "rootward record --off-cpu -e mprotect,kprobe:do_exit,uprobe:/bin/shapes:spin -o /out/traced"
              " -- shapes hidden_page",
    "blind_doctor": "sysctl -w kernel.kptr_restrict=2; rootward doctor",
}

# Page tables have four levels on the others' processor, and five on that of the newest kernel.
MACHINES = [(kernel, "Nehalem,la57=on" if kernel == guest.KERNELS[-1] else None) for kernel in guest.KERNELS]


@pytest.fixture(scope="module", params=MACHINES, ids=guest.KERNELS)
def ran(request, go_program, compiled, tmp_path_factory):  # noqa: F811
    kernel, cpu = request.param
    folder = tmp_path_factory.mktemp("hooks")
    zipped = folder / "library.zip"
    with zipfile.ZipFile(zipped, "w") as library:  # The least that the interpreter starts with.
        for name in ("__init__", "aliases", "utf_8", "ascii"):
            library.write(f"/usr/lib/python3.11/encodings/{name}.py", f"encodings/{name}.py")
    programs = ["/usr/bin/python3.11", zipped, go_program("1.19", "stacks"), compiled("shapes.c"),
                go_program("1.19", "parked"), test_ocaml.build_ocaml(folder).rename(folder / "ocaml_stacks")]
    outcome = guest.boot(kernel, folder, STEPS, programs, cpu=cpu, options=TWO_NODES)
    assert {name: outcome[name].stderr for name in STEPS if outcome[name].status != 0} == {}
    return outcome


def assert_python_is_whole(recording, depth):
    assert info(recording)["properties"]["capture"] == "bpf"
    spinning = [stack for stack in folded(recording) if "spin" in stack]
    assert {(stack[1], stack.count("<module>"), stack.count("recurse")) for stack in spinning} == {
        ("_start", 1, depth)}


def test_python_and_go_stacks(ran):
    assert_python_is_whole(ran.files / "python", 10000)
    assert weight(folded(ran.files / "go"), lambda stack: has(stack, *MAIN, "runtime.systemstack")) > 0


def test_go_labels_and_ocaml_fibers(ran):
    assert_labels_are_those_of_the_instant(ran.files / "labels")
    busy = [stack for stack in folded(ran.files / "ocaml")
            if stack[-1].startswith(("Stacks.spin", "c_work"))]
    assert {(stack[1], stack.count("caml_runstack")) for stack in busy} == {("_start", 5), ("_start", 3)}


def with_hidden_pages(ran, step):
    before, after = map(int, re.findall(r"\d+", ran[step].stdout))
    assert after > before and info(ran.files / step)["joined"] == 0
    return ran.files / step


def test_the_doctor_has_nothing_against_balancing_whose_pages_can_be_read(ran):
    report = json.loads(ran["doctor"].stdout)
    assert report["sysctls"]["kernel.numa_balancing"] == 1 and "numa" not in str(report["advice"])


def test_the_doctor_advises_against_balancing_whose_pages_cannot(ran):
    assert "sysctl -w kernel.numa_balancing=0" in ran["blind_doctor"].stdout


def test_hidden_python_frames(ran):
    recording = with_hidden_pages(ran, "hidden_python")
    assert_python_is_whole(recording, 300)
    assert whole_share(info(recording)) > 0.9


def test_hidden_go_frames(ran):
    spinning = [stack for stack in folded(with_hidden_pages(ran, "hidden_go")) if stack[-1] == "main.spin"]
    assert {(stack[1:4], stack.count("main.recurse")) for stack in spinning} == {(MAIN, 1500)}


def test_hidden_huge_pages(ran):
    spinning = [stack for stack in folded(with_hidden_pages(ran, "huge")) if "spin" in stack]
    assert {("thread_on_huge_pages" in stack, stack.count("nest")) for stack in spinning} == {(True, 100)}


def test_probes_read_hidden_pages(ran):
    (stack, count), = folded(ran.files / "traced", "--event", "uprobe:/bin/shapes:spin").items()
    assert (stack[1], stack.count("nest"), count) == ("_start", 2000, 40)
    assert info(ran.files / "traced")["joined"] == 0

"""Debian's own arm64 programs, and perf.data files that go from one processor to the other."""

import shutil

import guest
import pytest
from harness import folded, info, parse_folded, run, weight, whole_share
from known_path import exact_share

pytestmark = [pytest.mark.guest, pytest.mark.arm64]

PYTHON = """
import json, re, time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
while time.process_time() < 4:
    text = json.dumps([{"n": n, "fib": fib(n % 10), "when": time.time()} for n in range(200)])
    sorted(json.loads(text), key=lambda row: -row["n"]), re.findall(r"\\d+", text)
"""
SQL = """
create table t as with recursive c(n) as (select 1 union all select n + 1 from c where n < 40000)
  select n, hex(randomblob(12)) as word from c;
create index by_word on t(word);
select count(*), count(distinct substr(a.word, 1, 3)) from t a join t b on a.word = b.word;
"""
RECORD = "rootward record -e cpu-clock -F 299"
PERF = "perf record -q -e cpu-clock -F 199"


@pytest.fixture(scope="module")
def x86_files(compiled, tmp_path_factory):
    """A recording of x86-64, and below it the binaries for --symfs."""
    folder = tmp_path_factory.mktemp("x86")
    steps = {"perf": f"{PERF} -N --call-graph dwarf,32768 -o /out/perf.data known_path 200 0.2"}
    outcome = guest.boot("6.1", folder, steps, [compiled("known_path.c"), "perf"])
    assert outcome["perf"].status == 0, outcome["perf"].stderr
    for source in (outcome.files / "perf.data", outcome.root / "bin/known_path",
                   *outcome.root.glob("lib*/**/libc.so.6"), *outcome.root.glob("lib*/**/ld-*")):
        guest.place(source, folder / "tree/x86" / source.name)
    return folder / "tree"


@pytest.fixture(scope="module")
def ran(x86_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    packages = guest.arm64_root("python3", "sqlite3", "linux-perf")
    shutil.copytree(packages / "usr/lib/python3.11", folder / "tree/usr/lib/python3.11", symlinks=True)
    steps = {
        "python3": f"PYTHONHOME=/usr {RECORD} -o /out/python3 -- python3 - <<'END'{PYTHON}END",
        "sqlite3": f"{RECORD} -o /out/sqlite3 -- sqlite3 <<'END'{SQL}END",
        "dump": f"{PERF} --call-graph dwarf,32768 -o /out/dump known_path 200 0.3",
        "in_kernel": f"{PERF} -N --call-graph dwarf,1024 -o /out/in_kernel"
                     " dd if=/dev/zero of=/dev/null count=50000",
        "signal": f"{PERF} --buildid-all --call-graph dwarf -o /out/signal in_handler;"
                  " cd .debug; tar cf /out/debug.tar .build-id ?vdso?",
        "chain": f"{PERF} -N -g -o /out/chain leaf_caller",
        "own_chain": f"{RECORD} --call-graph fp -o /out/own_chain -- leaf_caller",
        "x86": "rootward export --format folded --symfs /x86 /x86/perf.data",
    }
    programs = [guest.arm64_program(folder, "known_path.c"),
                guest.arm64_program(folder, "leaf_caller.c", "-fno-omit-frame-pointer"),
                guest.arm64_program(folder, "leaf_caller.c", "-DIN_HANDLER", name="in_handler"),
                *(packages / "usr/bin" / name for name in ("python3", "sqlite3", "perf"))]
    return guest.boot("arm64-6.1", folder, steps, programs, trees=[folder / "tree", x86_files],
                      instruction_time=4)


def recording(ran, name):
    assert ran[name].status == 0, ran[name].stderr
    return ran.files / name


@pytest.mark.parametrize("name", ["python3", "sqlite3"])
def test_debians_programs_are_whole(ran, name):
    facts = info(recording(ran, name))
    assert facts["samples"] > 100 and whole_share(facts) >= 0.995, facts["truncated"]


def test_an_aarch64_dump_unwinds_on_x86_64(ran):
    stacks = folded(recording(ran, "dump"), "--symfs", ran.root)
    assert exact_share(stacks, 200) == 1


def test_a_dump_passes_through_the_other_machines_vdso(ran, tmp_path, monkeypatch):
    (tmp_path / ".debug").mkdir()
    run("tar", "xf", ran.files / "debug.tar", "-C", tmp_path / ".debug")
    monkeypatch.setenv("HOME", str(tmp_path))
    stacks = [stack for stack in folded(recording(ran, "signal"), "--symfs", ran.root) if stack[-1] == "leaf"]
    assert {(stack[1], stack[4], *stack[-3:]) for stack in stacks} == {
        ("_start", "main", "__kernel_rt_sigreturn", "caller", "leaf")}


def test_an_x86_64_dump_unwinds_on_aarch64(ran):
    assert ran["x86"].status == 0, ran["x86"].stderr
    assert exact_share(parse_folded(ran["x86"].stdout), 200) == 1


@pytest.mark.parametrize("name", ["chain", "own_chain"])
def test_a_chain_has_the_caller_that_is_only_in_the_link_register(ran, name):
    stacks = folded(recording(ran, name), "--symfs", ran.root)
    assert {stack[-3:] for stack in stacks if stack[-1] == "leaf"} == {("main", "caller", "leaf")}
    assert weight(stacks, lambda stack: stack.count("caller") > 1) == 0
    assert weight(stacks, lambda stack: stack[-2:] == ("main", "caller")) > 0


def as_another_processors(path, copy):
    before, found, after = path.read_bytes().rpartition(b"\x40\0\0\0aarch64\0")
    copy.write_bytes(before + found.replace(b"aarch64", b"riscv64") + after)
    return copy


def test_another_processors_file_gives_its_chains_and_one_note(ran, tmp_path):
    dumps = as_another_processors(recording(ran, "dump"), tmp_path / "dumps")
    facts = info(dumps, "--symfs", ran.root)
    assert facts["whole"] == 0 and sum("can be unwound" in note for note in facts["notes"]) == 1
    stacks = folded(dumps, "--symfs", ran.root)
    assert ("known_path", "[truncated: unsupported]", "spin") in stacks
    in_kernel = as_another_processors(recording(ran, "in_kernel"), tmp_path / "in_kernel")
    assert max(map(len, folded(in_kernel, "--symfs", ran.root))) > 6, "the kernel's own frames are kept"
    chains = as_another_processors(recording(ran, "chain"), tmp_path / "chains")
    assert any(stack[-2:] == ("main", "caller") for stack in folded(chains, "--symfs", ran.root))

"""A function is its name, file and module in every view, and across builds."""

import json
import re
import struct
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from bombs import MIB, PERF_ATTRIBUTE, capped, perf_record
from harness import BUILD, needs_root, rootward, run
from texts import costs, exported, report, sample, saved


def recording(name, stacks):
    """`stacks` maps "FILE:NAME:LINE;..." to a number of samples."""
    lines = []
    for stack, count in stacks.items():
        frames = [frame.split(":") for frame in stack.split(";")]
        fields = [field for file, function, line in frames for field in (0, function, file, line)]
        lines += ["\t".join(map(str, ["cpu-clock", 0, 1, 1, 1, "app", 1, 1, 1000, 0, 0, 0, *fields]))] * count
    run(BUILD / "tools" / "flame_fixture", saved("\n".join(lines), "fixture.txt"), name)
    return name


def shop(name, folder="/v1", orders=2, users=40):
    return recording(name, {f"{folder}/main.py:main:5;{folder}/orders.py:run:2": orders,
                            f"{folder}/main.py:main:6;{folder}/users.py:run:3": users})


def changes(before, after):
    rows = json.loads(rootward("diff", before, after, "--json", "--weight", "count").stdout)["functions"]
    return {row["unique_name"]: (row["self_before"], row["self_after"]) for row in rows}


def titles(*arguments):
    rootward(*arguments, "-o", "out.svg", "--weight", "count")
    return [title.text for title in ElementTree.parse("out.svg").findall(".//{*}title")]


def test_namesakes_stay_apart_in_every_view():
    path = shop("shop.data")
    assert exported(path) == ["app;main;run (orders.py) 2", "app;main;run (users.py) 40"]
    assert [(row["name"], row["file"], row["self"]) for row in report(path)["functions"]] == [
        ("run", "/v1/users.py", 40), ("run", "/v1/orders.py", 2), ("main", "/v1/main.py", 0)]
    assert re.search(r" 2 .* run \(orders.py\)\n", rootward("report", path, "--tree").stdout)
    assert "run (orders.py) (2 samples, 4.8%)" in titles("flame", path)
    for name in "orders.py:run", "v1/orders.py:ru", "run (orders.py)", "orders.py":
        assert costs(report(path, "--callers", name)["callers"]) == {"main": (2, 2)}
    said = rootward("report", path, "--callers", "run", status=1).stderr
    assert "run (users.py)" in said and "run (orders.py)" in said


def test_a_name_gets_as_much_as_tells_it_apart():
    path = recording("in.data", {"/p/a/util.c:init:1": 1, "/p/b/util.c:init:1": 2, "/p/b/net.c:init:1": 3})
    assert exported(path) == ["app;init (a/util.c) 1", "app;init (b/util.c) 2", "app;init (net.c) 3"]
    assert exported(saved(sample("init@/lib/liba.so") + sample("init@/lib/libb.so"))) == [
        "app;init (liba.so) 1", "app;init (libb.so) 1"]


def test_a_function_is_one_though_some_of_its_addresses_have_no_line():
    assert exported(recording("in.data", {"a.c:f:1": 1, ":f:0": 2})) == ["app;f 3"]


def test_a_call_of_a_namesake_is_no_recursion():
    path = recording("in.data", {"a.py:run:1;b.py:run:1;c.py:run:1;d.py:run:1": 1})
    assert exported(path, "--fold-recursion") == ["app;run (a.py);run (b.py);run (c.py);run (d.py) 1"]
    assert not any("\u00d7" in title for title in titles("flame", path))


@pytest.mark.parametrize("option, pattern, kept", [
    ("--focus", "orders.py", 2), ("--focus", r"orders\.py:^run$", 2), ("--focus", "run (users.py)", 40),
    ("--ignore", "v1/orders.py:run", 40), ("--focus", "orders.py:main", 0), ("--focus", "ders.py", 0),
    ("--focus", "orders", 0), ("--focus", "program:run", 42),
])
def test_filters_take_files(option, pattern, kept):
    assert report(shop("shop.data"), option, pattern)["total"] == kept


def test_lines_of_a_namesake_and_of_a_file():
    path = recording("in.data", {"/s/a.c:main:1;/s/a.c:run:7": 1, "/s/a.c:main:2;/s/b.c:run:9": 2})
    assert costs(report(path, "--lines", "b.c:run")["lines"], "line") == {9: (2, 2)}
    assert costs(report(path, "--lines", "a.c")["lines"], "line") == {1: (0, 1), 2: (0, 2), 7: (1, 1)}


def test_diff_matches_functions_across_directories():
    before, after = shop("before"), shop("after", "/home/ci/v2", orders=20, users=22)
    assert changes(before, after) == {"run (orders.py)": (2, 20), "run (users.py)": (40, 22), "main": (0, 0)}
    assert "run (orders.py) (2 samples \u2192 20 samples)" in titles("diff", before, after)
    assert changes(shop("before", users=0), shop("after", "/v2", orders=0)) == {
        "run (orders.py)": (2, 0), "run (users.py)": (0, 40), "main": (0, 0)}
    before = recording("before", {"/v1/a/util.c:init:1": 1, "/v1/b/util.c:init:1": 2})
    after = recording("after", {"/v2/b/util.c:init:1": 3, "/v2/a/util.c:init:1": 4})
    assert changes(before, after) == {"init (a/util.c)": (1, 4), "init (b/util.c)": (2, 3)}
    assert changes(saved("main 1\n"), recording("after", {"a.c:main:1": 2})) == {"main": (1, 2)}


@needs_root
def test_python_functions_of_one_name():
    for module in "orders", "users":
        saved("import time\ndef run():\n  end = time.process_time() + 0.1\n"
              "  while time.process_time() < end: pass\n", f"{module}.py")
    rootward("record", "-o", "in.data", "--", "/usr/bin/python3", "-c",
             "import orders, users; orders.run(); users.run()")
    assert {"run (orders.py)", "run (users.py)"} <= set(re.findall(r"run \(.*?\)", str(exported("in.data"))))


def symbols(binary):
    rows = (line.split() for line in run("nm", "-nS", "--defined-only", binary).stdout.splitlines())
    return [(row[3], range(int(row[0], 16), int(row[0], 16) + int(row[1], 16)))
            for row in rows if len(row) == 4 and row[2] in "tTW"]


def sampled(binary, addresses, name="perf.data"):
    """A recording with one sample at each address of a position-independent binary."""
    base = 1 << 32
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1])
    attribute = bytearray(PERF_ATTRIBUTE)
    struct.pack_into("<Q", attribute, 24, 3)  # Samples have an address and a thread.
    path = bytes(Path(binary).resolve())
    mapping = bytearray(perf_record(10, struct.pack("<2I3QB3x20s2I", 1, 1, base, 1 << 20, 0, len(build_id),
                                                    build_id, 5, 2) + path + bytes(8 - len(path) % 8)))
    struct.pack_into("<H", mapping, 4, 2 | 1 << 14)  # It has a build id.
    return saved(b"PERFILE2" + struct.pack("<Q", 16) + perf_record(64, attribute) + mapping + b"".join(
        perf_record(9, struct.pack("<Q2I", base + address, 1, 1)) for address in addresses), name)


def functions_of(binary, *arguments):
    """The names of all functions that any address of the binary is in."""
    addresses = [address for _, extent in symbols(binary) for address in extent]
    return {row["unique_name"] for row in report(sampled(binary, addresses), *arguments)["functions"]}


STATIC = """
#include "../shared.h"
void fail(void) __attribute__((cold));
static __attribute__((noinline)) void run(volatile int* p) {
  if (*p == %d) { fail(); ++*p; fail(); }
  tick(p);
}
void %s(volatile int* p) { run(p); (*(void (*volatile*)(volatile int*))p = tick)(p); }
"""


@pytest.mark.parametrize("flags, second, strip, expected", [
    ("-g", "b/two.c", "", {"run (one.c)", "run (two.c)", "tick"}),
    ("-g", "b/one.c", "", {"run (a/one.c)", "run (b/one.c)", "tick"}),
    ("-g -flto", "b/two.c", "", {"run (one.c)", "run (two.c)", "tick"}),
    ("", "b/two.c", "", {"run (one.c)", "run (two.c)", "tick (one.c)", "tick (two.c)"}),
    ("", "b/one.c", "", {"run#1 (one.c)", "run#2 (one.c)", "tick#1 (one.c)", "tick#2 (one.c)"}),
    ("", "b/two.c", "-g", {"run#1 (lib.so)", "run#2 (lib.so)", "tick#1 (lib.so)", "tick#2 (lib.so)"}),
])
def test_statics_stay_apart_and_their_parts_together(flags, second, strip, expected):
    saved("static inline void tick(volatile int* p) { *p += 3; }\n", "shared.h")
    for number, path in enumerate(["a/one.c", second]):
        Path(path).parent.mkdir()
        saved(STATIC % (number, f"entry{number}"), path)
    run("gcc", "-O2", "-fno-ipa-icf", "-shared", "-fPIC", *flags.split(), "a/one.c", second, "-o", "lib.so")
    if strip:
        run("strip", strip, "lib.so")
    assert any(name.endswith(".cold") for name, _ in symbols("lib.so"))
    assert {name for name in functions_of("lib.so") if name.startswith(("run", "tick"))} == expected


def test_a_header_is_one_file_under_relative_build_folders(tmp_path):
    Path("a").mkdir()
    Path("b").mkdir()
    saved("static inline void tick(volatile int* p) { *p += 3; }\n", "a/shared.h")
    for folder, header in ("a", "shared.h"), ("b", "../a/shared.h"):
        saved(f'#include "{header}"\nvoid {folder}(volatile int* p) {{ tick(p); }}\n', f"{folder}/unit.c")
        run("gcc", "-O2", "-g", "-c", f"-fdebug-prefix-map={tmp_path}=.", "unit.c", cwd=folder)
    run("gcc", "-shared", "a/unit.o", "b/unit.o", "-o", "lib.so")
    assert {name for name in functions_of("lib.so") if "tick" in name} == {"tick"}


def test_lambdas_of_one_function_stay_apart():
    saved("volatile int sink;\nvoid all() {\n  [] { sink = 1; }();\n  [] { sink = 2; }();\n}\n", "all.cc")
    run("g++", "-O2", "-g", "-shared", "-fPIC", "all.cc", "-o", "lib.so")
    assert len({name for name in functions_of("lib.so") if "operator()" in name}) == 2


def test_a_static_is_not_the_global_of_its_name():
    saved("void fail(void) __attribute__((cold));\n"
          "void run(volatile int* p) { if (*p) { fail(); ++*p; fail(); } }\n", "one.c")
    saved("static void run(volatile int* p) { *p = 1; }\nvoid* keep = run;\n", "two.c")
    run("gcc", "-O2", "-shared", "-fPIC", "one.c", "two.c", "-o", "lib.so")
    assert "run.cold" in dict(symbols("lib.so"))
    assert {name for name in functions_of("lib.so") if "run" in name} == {"run (lib.so)", "run (two.c)"}


OVERLOADS = """
#include <cstddef>
volatile long sink;
namespace geo {
inline void scale(int by) { sink = sink * by; }
inline void scale(double by) { sink = sink * by; }
static void shift(std::size_t by) { sink = sink + by; }
static void shift(const char* by) { sink = sink + *by; }
static void turn(int by) { sink = sink ^ by; }
static void turn(const char* by) { sink = sink ^ *by; }
}
void (*kept[])(int) = {geo::scale};
void (*also[])(std::size_t) = {geo::shift};
void all(const char* text) {
  geo::scale(3); geo::scale(1.5); geo::shift(7); geo::shift(text); geo::turn(5); geo::turn(text);
}
"""


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-g"), ("g++", "-g -gsplit-dwarf"), ("g++", "-g -flto"),
    ("clang++", "-g"), ("clang++", "-gdwarf-4"),
])
def test_overloads_stay_apart_and_inlined_copies_together(compiler, flags):
    saved(OVERLOADS, "geo.cc")
    run(compiler, "-O2", "-fPIC", *flags.split(), "-c", "geo.cc")
    run(compiler, "-O2", "-shared", *flags.split(), "geo.o", "-o", "lib.so")
    assert {name for name in functions_of("lib.so") if "geo" in name} == {
        f"geo::{name} (geo.cc)" for name in ["scale(int)", "scale(double)", "shift(unsigned long)",
                                             "shift(char const*)", "turn(int)", "turn(char const*)"]}
    assert report("perf.data", "--callers", "scale(double)")["function"]["variant"] == "(double)"
    one, both = (report("perf.data", "--focus", pattern)["total"] for pattern in (r"scale\(int", "scale"))
    assert 0 < one < both


def test_kernel_functions_of_one_name():
    base = 0xffffffff81000000
    names = ["_text", "show", "show", "end"]
    saved("".join(f"{base + 0x100 * n:x} t {name}\n" for n, name in enumerate(names)), "kallsyms")
    attribute = bytearray(PERF_ATTRIBUTE)
    struct.pack_into("<Q", attribute, 24, 3)
    samples = [struct.pack("<IHHQ2I", 9, 1, 24, base + offset, 1, 1) for offset in (0x110, 0x210, 0x220)]
    path = saved(b"PERFILE2" + struct.pack("<Q", 16) + perf_record(64, attribute) + b"".join(samples))
    assert costs(report(path, "--kallsyms", "kallsyms")["functions"], "unique_name") == {
        "show#1 ([kernel.kallsyms])": (1, 1), "show#2 ([kernel.kallsyms])": (2, 2)}


def test_diff_matches_stripped_code_only_where_it_is_known_to_be_the_same():
    def build(folder, source):
        Path(folder).mkdir()
        saved(source, "f.c")
        run("gcc", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "f.c", "-o", f"{folder}/full")
        run("strip", f"{folder}/full", "-o", f"{folder}/lib")
        return dict(symbols(f"{folder}/full"))

    work = "void work(volatile int* p) { while (*p) --*p; }\n"
    start = build("v1", work)["work"].start
    assert build("v2", work + "int more() { return 1; }")["work"].start == start
    assert build("v3", "long other(long x) { return x * x * x / 7; }\n" + work)["other"].start == start
    stripped = sampled("v1/lib", [start + 2], "stripped")
    assert changes(stripped, sampled("v1/full", [start + 4] * 2)) == {"work": (1, 2)}
    assert changes(sampled("v1/full", [start + 4] * 2), stripped) == {"work": (2, 1)}
    assert changes(stripped, sampled("v2/lib", [start + 2] * 3)) == {f"lib+{start:#x}": (1, 3)}
    assert sorted(changes(stripped, sampled("v3/lib", [start + 3] * 3)).values()) == [(0, 3), (1, 0)]


def comb(depth, leaves):
    """Turned upside down, it has a row for each leaf and depth."""
    trunk = ";".join(f"f{n}" for n in range(depth))
    return saved("".join(f"{trunk};leaf{n} 1\n" for n in range(leaves)))


@pytest.mark.starves_sanitizers
@pytest.mark.parametrize("view", ["--json", "--percent-limit=0"])
def test_a_huge_bottom_up_tree_takes_little_memory(view):
    said = capped("report", comb(2300, 2300), "--bottom-up", view, heap=64 * MIB, status=1).stderr
    assert "five million rows" in said


@pytest.mark.starves_sanitizers
def test_a_long_tree_is_written_without_being_held():
    assert capped("report", comb(1000, 150), "--bottom-up", heap=64 * MIB).stdout.count("  f0\n") == 150

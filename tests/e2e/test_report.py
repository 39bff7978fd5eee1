"""report, its filters, diff and merge."""

import fcntl
import json
import os
import pty
import random
import re
import struct
import subprocess
import termios
import unicodedata
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, rootward
from texts import costs, exported, report, sample, saved

RECURSIVE = "main;a;b;a;leaf 4\nmain;a 1\nmain;b;leaf 2\nmain 3\n"
THREADS = (sample("main;parse;memcpy@/lib/libc.so", time=10) + sample("main;parse", time=11) +
           sample("run;draw", comm="gui", tid=11, time=12) +
           sample("main", comm="sh", pid=20, tid=20, time=14) +
           sample("main;fault", time=13, event="page-faults:u", period=1))


def on_terminal(columns, *arguments, **environment):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C.UTF-8", **environment}
    with subprocess.Popen([ROOTWARD, *map(str, arguments)], stdout=slave, env=environment) as child:
        os.close(slave)
        output = b""
        with suppress(OSError):
            while chunk := os.read(master, 65536):
                output += chunk
    os.close(master)
    assert child.returncode == 0
    return output.decode()


def random_stacks(seed):
    choose = random.Random(seed)
    stacks = Counter()
    for _ in range(200):
        stacks[tuple(choose.choices("abcde", k=choose.randint(1, 12)))] += choose.randint(1, 9)
    return stacks, saved("".join(f"{';'.join(stack)} {n}\n" for stack, n in stacks.items()))


def tree_paths(rows):
    paths = []
    for row in rows:
        paths.append((() if row["parent"] is None else paths[row["parent"]]) + (row["name"],))
    return {path: row["total"] for path, row in zip(paths, rows)}


def prefix_weights(stacks):
    weights = Counter()
    for stack, n in stacks:
        for depth in range(len(stack)):
            weights[stack[:depth + 1]] += n
    return weights


def test_recursion_counts_once():
    rows = report(saved(RECURSIVE))["functions"]
    assert costs(rows) == {"leaf": (6, 6), "main": (3, 10), "a": (1, 5), "b": (0, 6)}
    assert [row["name"] for row in rows] == ["leaf", "main", "a", "b"]
    assert report(saved(RECURSIVE), "--sort", "total", "--limit", 1)["functions"][0]["name"] == "main"


@pytest.mark.parametrize("seed", range(2))
def test_every_view_agrees_with_brute_force(seed):
    stacks, path = random_stacks(seed)

    def weigh(holds):
        return sum(n for stack, n in stacks.items() if holds(stack))

    assert costs(report(path)["functions"]) == {
        f: (weigh(lambda s: s[-1] == f), weigh(lambda s: f in s)) for f in "abcde"}
    callers = {row["name"]: row["total"] for row in report(path, "--callers", "a")["callers"]}
    assert callers.pop("all") == weigh(lambda s: s[0] == "a")
    assert callers == {f: weigh(lambda s: f + "a" in "".join(s)) for f in "abcde"}
    assert costs(report(path, "--callees", "a")["callees"]) == {
        f: (weigh(lambda s: s[-2:] == ("a", f)), weigh(lambda s: "a" + f in "".join(s))) for f in "abcde"}
    assert tree_paths(report(path, "--tree")["tree"]) == prefix_weights(stacks.items())
    assert tree_paths(report(path, "--bottom-up")["tree"]) == prefix_weights(
        (stack[::-1], n) for stack, n in stacks.items())
    assert tree_paths(report(path, "--tree", "--callees", "a")["tree"]) == prefix_weights(
        (stack[stack.index("a"):], n) for stack, n in stacks.items() if "a" in stack)


def test_folded_recursion_keeps_weights_leaves_and_only_real_calls():
    stacks, path = random_stacks(3)
    expected = Counter()
    for stack, n in stacks.items():
        kept = []
        for name in stack:
            kept = kept[:kept.index(name) if name in kept else None] + [name]
        expected[tuple(kept)] += n
    assert folded(path, "--fold-recursion") == expected
    assert exported(saved("m;f;f_[i];g_[i];f;f_[i];h_[i] 1\n"), "--fold-recursion",
                    "--annotate") == ["m;f;h_[i] 1"]


def test_a_tree_is_indented_only_where_it_forks():
    path = saved("main;run;" + "even;odd;" * 10000 + "leaf 6\nmain;run;" + "down;" * 20000 +
                 "leaf 3\nmain;io 1\n")
    assert rootward("report", path, "--tree").stdout.splitlines()[2:-1] == [
        " Total  Samples   Self  Samples  Function",
        "100.0%       10      -        -  main",
        " 90.0%        9      -        -  + run",
        " 60.0%        6      -        -  | + / even x10,000",
        " 60.0%        6      -        -  | | \\ odd x10,000",
        " 60.0%        6  60.0%        6  | | leaf",
        " 30.0%        3      -        -  | ` down x20,000",
        " 30.0%        3  30.0%        3  |   leaf",
        " 10.0%        1  10.0%        1  ` io",
    ]
    assert max(row["depth"] for row in report(path, "--bottom-up")["tree"]) == 20002


@pytest.mark.parametrize("columns", [40, 80, 132])
def test_tables_fit_the_terminal(columns):
    choose = random.Random(columns)
    long_name = "std::vector<" + "std::pair<int, int>, " * 20 + "int>::push_back(int const&)"
    deep = ";".join(choose.choice(["left", "right", "漢字" * 30]) for _ in range(3000))
    text = sample(f"_start;{deep}") + sample(f"_start;{long_name}@/lib/lib{'x' * 70}.so")
    text += sample("_start;\033[2J")
    text += "".join(sample(";".join(["_start"] + [f"f{i}" for i in range(depth)] + ["x"]))
                    for depth in range(60))
    path = saved(text)
    for command in (["report"], ["report", "--tree"], ["report", "--bottom-up"],
                    ["report", "--callees", "_start"], ["report", "--sort", "thread,module"],
                    ["diff", saved(THREADS, "other.txt")], ["info"]):
        output = on_terminal(columns, *command, path)
        lines = re.sub("\033\\[\\d+m", "", output).splitlines()
        assert "\033[1m" in output and not any("\033" in line for line in lines)
        assert "100%" in output and len(lines) < 300
        assert max(sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)
                   for line in lines) <= columns
    assert "\033" not in on_terminal(columns, "report", path, NO_COLOR="1")
    assert long_name in rootward("report", path).stdout


def test_grouping():
    path = saved(THREADS)
    assert costs(report(path, "--sort", "dso")["groups"], "module") == {"/bin/app": (3, 4),
                                                                        "/lib/libc.so": (1, 1)}
    assert costs(report(path, "--sort", "comm")["groups"], "comm") == {"app": (2, 2), "gui": (1, 1),
                                                                       "sh": (1, 1)}
    assert costs(report(path, "--sort", "process")["groups"], "pid") == {10: (3, 3), 20: (1, 1)}
    rows = report(path, "--sort", "thread,function")["functions"]
    assert {(row["tid"], row["total"]) for row in rows if row["name"] == "main"} == {(10, 2), (20, 1)}


@pytest.mark.parametrize("arguments, leaves", [
    ("--pid 10", "memcpy parse draw"),
    ("--tid 11,20", "draw main"),
    ("--comm gui --comm sh", "draw main"),
    ("--event page-faults", "fault"),
    ("--time 11,12", "parse draw"),
    ("--time ,10.5", "memcpy"),
    ("--time 1500ms,", "draw main"),
    ("--time 0%-25%", "memcpy parse"),
    ("--time 25%/4", "main"),
    ("--focus ^pars", "memcpy parse"),
    ("--focus main --focus mem", "memcpy"),
    ("--ignore parse --ignore draw", "main"),
])
def test_filters(arguments, leaves):
    assert {stack[-1] for stack in folded(saved(THREADS), *arguments.split())} == set(leaves.split())


@pytest.mark.parametrize("arguments, status, message", [
    ("--comm nginx", 0, "Its threads are app 10/10, gui 10/11, sh 20/20"),
    ("--time 1,2", 0, "from 10.000000 to 14.000000"),
    ("--event cycles", 1, "Its events are cpu-clock, page-faults:u"),
    ("--callers nothing", 1, "no sample has a function named"),
    ("--callers a", 1, "several functions match"),
    ("--lines main", 1, "no source lines"),
    ("--focus (", 2, "not a regular expression"),
    ("--time 5,1", 2, "ends before it starts"),
    ("--sort colour", 2, "not one of"),
    ("--callers a --callees b", 2, "Choose one"),
])
def test_mistakes_are_explained(arguments, status, message):
    assert message in rootward("report", saved(THREADS), *arguments.split(), status=status).stderr


def test_lines_are_shown_with_their_source():
    Path("src").mkdir()
    saved("void walk() {\n\twork();\n\twalk();\n}\n", "src/walk.c")

    def stack(*lines):
        return "app 1 1.0: cycles:\n" + "".join(f"\t{n:16x} walk (/a)\n  /build/walk.c:{n}\n"
                                                for n in lines) + "\n"

    path = saved(stack(2, 3, 3) * 3 + stack(2) + stack(3))
    rows = report(path, "--lines", "walk", "--source", "src")["lines"]
    assert costs(rows, "text") == {"    work();": (4, 4), "    walk();": (1, 4)}
    assert re.search(r"80.0% +4 +80.0% +4 +2 +work",
                     rootward("report", path, "--lines", "walk", "--source", "src").stdout)
    assert "not found" in rootward("report", path, "--lines", "walk").stdout


def test_diff_compares_time_so_an_unchanged_function_is_unchanged():
    before = saved(sample("main;same@/v1/app") * 100 + sample("main;slow") * 100 + sample("main;gone"),
                   "before")
    after = saved(sample("main;same@/v2/app", period=2000000) * 50 +
                  sample("main;slow", period=2000000) * 150, "after")

    def changes(*arguments):
        rows = json.loads(rootward("diff", before, after, "--json", *arguments).stdout)["functions"]
        return {row["name"]: (round(row["self_change"]), row["within_noise"]) for row in rows}

    assert list(changes().items()) == [
        ("slow", (200e6, False)), ("gone", (-1e6, True)), ("main", (0, False)), ("same", (0, False))]
    assert changes("--shares")["same"][0] == -25
    assert re.search(r"\+200.0 ms +\+200.0% +100.0 ms +300.0 ms .* slow",
                     rootward("diff", before, after).stdout)
    for name, start in ("diff.html", "<!doctype"), ("diff.svg", "<svg"):
        rootward("diff", before, after, "-o", name)
        assert start in Path(name).read_text().lower()


def test_diff_compares_an_event_that_both_have():
    clock, faults = sample("main;spin"), sample("main;touch", event="page-faults", period=1)
    before, after = saved(faults + clock, "before"), saved(clock + faults * 3, "after")
    answer = json.loads(rootward("diff", before, after, "--json").stdout)
    assert answer["before"]["event"] == answer["after"]["event"] == "page-faults"
    assert {row["name"]: row["self_change"] for row in answer["functions"]} == {"touch": 2, "main": 0}
    rootward("diff", before, after, "-o", "diff.svg")
    assert "touch" in Path("diff.svg").read_text() and "spin" not in Path("diff.svg").read_text()


def test_a_span_of_time_holds_no_sample_without_one():
    done = rootward("export", saved(RECURSIVE), "--format", "folded", "--time", "50%,60%")
    assert done.stdout == "" and "no times" in " ".join(done.stderr.split())


def test_merge_adds_up_inputs_of_any_format():
    first = saved(THREADS + sample("[truncated: budget];deep"), "first")
    rootward("merge", first, "-o", "one.data")
    rootward("merge", first, "one.data", saved("x;y 2.5\n"), "-o", "all.data")
    assert folded("all.data") == folded(first) + folded(first)
    assert exported("all.data", "--event", "samples") == ["x;y 2.5"]
    assert info("all.data")["truncated"] == {"budget": 2}
    assert os.stat("all.data").st_mode & 0o777 == 0o600
    rootward("merge", *[first] * 50, "-o", "many.data")
    assert os.path.getsize("many.data") < 2 * os.path.getsize("one.data")


def test_a_failed_merge_leaves_every_file_as_it_was():
    path = saved(THREADS)
    rootward("merge", path, "-o", path, status=2)
    rootward("merge", path, "missing", "-o", "out.data", status=1)
    assert os.listdir() == [path.name] and path.read_text() == THREADS

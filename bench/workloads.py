"""Stock programs at work, for the suites to profile. Their inputs are written into measure.WORK."""

import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

import toolbox
from measure import ROOT, WORK

TEMPLATES_CC = """#include <map>
#include <regex>
#include <tuple>
#include <variant>

template <int N> struct Chain {
  static constexpr long total = Chain<N - 1>::total + N;
  using Link = std::pair<int, typename Chain<N - 1>::Link*>;
};
template <> struct Chain<0> { static constexpr long total = 0; using Link = int; };
constexpr long triangle(int n) { return n == 0 ? 0 : triangle(n - 1) + n; }
long by_template = Chain<400>::total, by_function = triangle(400);

int count_matches(const std::string& text) {
  std::map<std::string, std::variant<int, std::string>> seen;
  seen[text] = 1;
  return std::regex_match(text, std::regex(text)) + seen.size();
}
"""

NESTED_PY = """import argparse, ast, copy, json, re, sys, time

sys.setrecursionlimit(20000)
tree = 0
for level in range(300):
    tree = {"child": [tree, level]}
with open(argparse.__file__) as module:
    source = module.read()
jobs = [lambda: json.loads(json.dumps(tree)), lambda: ast.dump(ast.parse(source)),
        lambda: copy.deepcopy(tree), lambda: (re.purge(), re.compile("(" * 80 + "x" + ")" * 80))]
for job in jobs:
    end = time.process_time() + 0.5
    while time.process_time() < end:
        job()
"""

QUERIES_SQL = """create table items as
  with recursive numbers(n) as (values (1) union all select n + 1 from numbers where n < 600000)
  select n, hex(randomblob(8)) as name, n % 1000 as bucket from numbers;
create index by_name on items(name);
select count(*) from (select bucket, count(distinct name) from items group by bucket);
select count(*) from items as one join items as other using (name);
"""

RUST_ITEM = """#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Item@(u32, String, [u8; @]);
pub fn describe@(items: Vec<Item@>) -> String {
    let ranks: BTreeMap<_, _> = items.iter().cloned().zip(0usize..).collect();
    format!("{:?} {:?}", ranks, items.into_iter().collect::<HashSet<_>>())
}
"""

MAKEFILE = """all: $(patsubst %.c,%.o,$(wildcard *.c))
%.o: %.c
\tgcc -O2 -c $< -o $@ && nm $@ | grep -q show
"""

# The server is the profiled command; the script around the profiler supplies its load.
REDIS_LOAD = """socket=$PWD/redis.socket
(for _ in $(seq 200); do redis-cli -s "$socket" ping >/dev/null 2>&1 && break; sleep 0.05; done
 redis-benchmark -s "$socket" -q -n 250000 -P 16 -r 100000 -t set,get,zadd,hset >/dev/null
 redis-cli -s "$socket" shutdown nosave) &
"$@"; status=$?; wait; exit $status
"""

# Around a workload: leaves its CPU seconds in a file, whose time is then that of the exit.
TIMED = ["time", "-f", "%U %S", "-o", "program.time"]


def source(name: str, text: str) -> str:
    path = WORK / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return name


def known_path() -> Path:
    program = WORK / "known_path"
    subprocess.run(["gcc", "-O2", "-g", ROOT / "tests/programs/known_path.c", "-o", program], check=True)
    return program


def rustc() -> list[str]:
    try:
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        compiler = Path(sysroot) / "bin" / "rustc"
    except (OSError, subprocess.CalledProcessError):
        compiler = toolbox.conda("rust") / "rustc"
    items = "".join(RUST_ITEM.replace("@", str(number)) for number in range(1, 9))
    return [str(compiler), *shlex.split("-O --crate-type lib -C codegen-units=1 --emit obj -o items.o"),
            source("items.rs", "use std::collections::*;\n" + items)]


def make() -> list[str]:
    for number in range(80):
        source(f"make/unit{number}.c",
               f'#include <stdio.h>\nint show{number}(int x) {{ return printf("%d", x); }}\n')
    source("make/Makefile", MAKEFILE)
    return ["make", "-s", "-B", "-j2", "-C", "make"]


def compile_templates(*compiler: str) -> list[str]:
    return [*compiler, "-O1", "-c", source("templates.cc", TEMPLATES_CC), "-o", os.devnull]


COMMANDS: dict[str, Callable[[], list[str]]] = {
    "gxx": lambda: compile_templates("g++"),
    "clang": lambda: compile_templates("clang++", "-std=c++17"),
    "rustc": rustc,
    "sqlite": lambda: ["sqlite3", "-init", os.devnull, ":memory:", ".read " + source("q.sql", QUERIES_SQL)],
    "redis": lambda: shlex.split("redis-server --port 0 --unixsocket redis.socket --save ''"),
    "make": make,
    "py311": lambda: ["/usr/bin/python3", source("nested.py", NESTED_PY)],
    "py313": lambda: [str(toolbox.conda("python3.13") / "python3"), source("nested.py", NESTED_PY)],
}


def command(name: str, *profiler: str | Path | int) -> list[str]:
    """The command that runs a workload in WORK, under `profiler` (which ends with "--") if one is given."""
    words = [*map(str, profiler), *COMMANDS[name]()]
    return ["sh", "-c", REDIS_LOAD, "sh", *words] if name == "redis" else words

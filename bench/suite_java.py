"""HotSpot with no flags. The peers get a perf map, which the JVM writes as it exits, and stack dumps.

The java workload fills a hash map under 1,000 frames, and javac compiles part of Apache BCEL. The slowdown
is the CPU time of the thread that fills the same map under 30 frames, once it is warm.

Jetty with H2 is recorded from its start. There a stack counts if it is whole and all its frames have names.
"""

import tempfile
from collections import Counter
from pathlib import Path

import jetty
import workloads
from java_tools import VERSIONS, async_profiler, java_home, javac_command
from measure import ROOTWARD, WORK, Command, measure, row
from peers import ROOTS, Stacks
from runtime_rows import DEPTH, OURS, RECORD, depth_row, whole_row
from slowdown import slowdown_row

PROGRAM = f"""import java.lang.management.ManagementFactory;
import java.util.HashMap;

public class Work {{
  static long sink;

  static long atBottom() {{
    for (long step = 0; step < 20_000_000; step++) sink = sink * 31 + (sink >> 7) + step;
    return sink;
  }}

  static long recurse(int depth) {{ return depth == 1 ? atBottom() : recurse(depth - 1) + 1; }}

  static long fill() {{
    HashMap<Integer, String> map = new HashMap<>();
    for (int key = 0; key < 5000; key++) map.put(key, "value " + key);
    return map.size();
  }}

  static long ping(int depth) {{ return depth == 0 ? fill() : pong(depth - 1) + 1; }}
  static long pong(int depth) {{ return depth == 0 ? fill() : ping(depth - 1) + 2; }}

  static double secondsFor(int rounds, int depth) {{
    long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    for (int round = 0; round < rounds; round++) sink += ping(depth);
    return (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start) / 1e9;
  }}

  public static void main(String[] arguments) {{
    switch (arguments[0]) {{
      case "recursion" -> {{ for (int round = 0; round < 20; round++) recurse({DEPTH}); }}
      case "deep" -> secondsFor(12_000, 1000);
      default -> {{
        secondsFor(5_000, 30);
        System.out.println(secondsFor(25_000, 30));
      }}
    }}
  }}
}}
"""

PERF_MAP = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")

# async-profiler begins a Java thread's stack with its first method.
FIRST_FUNCTIONS = {*ROOTS, "Shop.main", "sun.launcher.LauncherHelper.checkAndLoadMain",
                   "jdk.internal.misc.InnocuousThread.run", "java.util.concurrent.ForkJoinWorkerThread.run",
                   "java.lang.Thread.run", "java.lang.ref.Reference$ReferenceHandler.run"}


def agent(rate: int, output: Path) -> str:
    return (f"-agentpath:{async_profiler()}=start,event=cpu,interval={10**9 // rate},quiet,"
            f"collapsed,file={output}")


def java(version: int, mode: str, *flags: str) -> Command:
    return [java_home(version) / "bin" / "java", *flags, "-cp", WORK / "java", "Work", mode]


def read_folded(path: Path, skipped: int = 0) -> Stacks:
    stacks: Stacks = Counter()
    for line in path.read_text(errors="replace").splitlines():
        stack, _, count = line.rpartition(" ")
        stacks[tuple(stack.replace("/", ".").split(";")[skipped:])] += round(float(count))
    return stacks


def is_whole_and_named(stack: tuple[str, ...]) -> bool:
    first = stack[0].partition(" (")[0]
    return first in FIRST_FUNCTIONS and not any(name.startswith("[unknown") for name in stack)


def whole_and_named_percent(stacks: Stacks) -> float:
    """Like the other rows, it leaves out time that has no sample, and threads that have no user side."""
    sampled = Counter({stack: count for stack, count in stacks.items()
                       if not stack[0].startswith("[not sampled") and not stack[0].endswith("_[k]")})
    return 100 * sum(count for stack, count in sampled.items() if is_whole_and_named(stack)) / sampled.total()


def jetty_row(version: int, threads: str) -> None:
    text = WORK / "jetty.folded"
    jetty.serve(RECORD, version, threads)
    measure([ROOTWARD, "export", OURS, "--format", "folded", "--annotate"], stdout=text)
    ours = whole_and_named_percent(read_folded(text, skipped=1))  # It begins with the thread's name.
    jetty.serve([], version, threads, agent(999, text))
    row(f"Jetty with H2, Java {version}, {threads} threads: whole and named stacks", f"{ours:.2f}%",
        f"async-profiler {whole_and_named_percent(read_folded(text)):.2f}%", "99.5%", ours >= 99.5)


def run() -> None:
    measure([java_home(17) / "bin" / "javac", workloads.source("java/Work.java", PROGRAM)])
    for version in VERSIONS:
        depth_row(f"Java {version}", java(version, "recursion"), "Work.recurse", "Work.atBottom",
                  java(version, "recursion", *PERF_MAP))
        whole_row(f"java, {version}", java(version, "deep"), java(version, "deep", *PERF_MAP))
    with tempfile.TemporaryDirectory() as classes:
        javac = javac_command(21, "util/*", Path(classes))
        whole_row("javac, 21", javac, [javac[0], *(f"-J{flag}" for flag in PERF_MAP), *javac[1:]])
    jetty.build()
    for version in (21, 25):
        for threads in ("platform", "virtual"):
            jetty_row(version, threads)
    for rate in (999, 4000):
        peer = agent(rate, WORK / "async.collapsed")
        slowdown_row("Java 21", java(21, "fixed"), rate,
                     ("async-profiler", ["env", f"JAVA_TOOL_OPTIONS={peer}"]))

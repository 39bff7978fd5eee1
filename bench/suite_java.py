"""HotSpot with no flags. The peers get a perf map, which the JVM writes as it exits, and stack dumps.

The java workload fills a hash map under 1,000 frames, and javac compiles part of Apache BCEL. The slowdown
is the CPU time of the thread that fills the same map under 30 frames, once it is warm.
"""

import tempfile
from pathlib import Path

import workloads
from java_tools import VERSIONS, async_profiler, java_home, javac_command
from measure import WORK, Command, measure
from runtime_rows import DEPTH, depth_row, whole_row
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


def java(version: int, mode: str, *flags: str) -> Command:
    return [java_home(version) / "bin" / "java", *flags, "-cp", WORK / "java", "Work", mode]


def run() -> None:
    measure([java_home(17) / "bin" / "javac", workloads.source("java/Work.java", PROGRAM)])
    for version in VERSIONS:
        depth_row(f"Java {version}", java(version, "recursion"), "Work.recurse", "Work.atBottom",
                  java(version, "recursion", *PERF_MAP))
        whole_row(f"java, {version}", java(version, "deep"), java(version, "deep", *PERF_MAP))
    with tempfile.TemporaryDirectory() as classes:
        javac = javac_command(21, "util/*", Path(classes))
        whole_row("javac, 21", javac, [javac[0], *(f"-J{flag}" for flag in PERF_MAP), *javac[1:]])
    for rate in (999, 4000):
        agent = f"-agentpath:{async_profiler()}=start,event=cpu,interval={10**9 // rate},file=async.collapsed"
        slowdown_row("Java 21", java(21, "fixed"), rate,
                     ("async-profiler", ["env", f"JAVA_TOOL_OPTIONS={agent},quiet"]))

"""An hour of rotation at 19 Hz, attached to the 200 processes of bench/fleet.py. Run it as root.

Periods last a minute. Memory is the resident size, read once a second, and it is flat if the peak of the
last third is within a tenth of that of the first. The first tenth of the run is left out of that and of
the CPU time.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import workloads
from java_tools import java_home
from measure import ROOT, ROOTWARD, WORK, info, measure, row, whole_percent

SECONDS = int(os.environ.get("FLEET_SECONDS", 3600))
FOLDER = WORK / "fleet"

JAVA = """import java.util.*;

public class Idle {
  public static void main(String[] arguments) throws InterruptedException {
    for (;; Thread.sleep(500))
      new Random().ints(20_000).boxed().map(String::valueOf).sorted().distinct().count();
  }
}
"""


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # The kernel's id for a process's CPU clock.


def resident_mb(pid: int) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def run() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "periods").mkdir(parents=True)
    program = workloads.known_path()
    measure([java_home(17) / "bin" / "javac", workloads.source("fleet/Idle.java", JAVA)])
    java = [str(java_home(17) / "bin" / "java"), "-cp", str(FOLDER), "Idle"]
    with subprocess.Popen([sys.executable, ROOT / "bench/fleet.py", str(SECONDS + 5), program, *java],
                          stdout=subprocess.PIPE) as fleet:
        assert fleet.stdout
        fleet.stdout.readline()
        command = [ROOTWARD, "record", "-F", "19", "--rotate", "60s", "-o", "periods", "-p", str(fleet.pid)]
        with subprocess.Popen(list(map(str, command)), cwd=FOLDER, stderr=subprocess.DEVNULL) as recorder:
            time.sleep(SECONDS / 10)
            start, used_before = time.monotonic(), cpu_seconds(recorder.pid)
            megabytes = []
            while time.monotonic() < start + 0.9 * SECONDS:
                megabytes.append(resident_mb(recorder.pid))
                time.sleep(1)
            share = 100 * (cpu_seconds(recorder.pid) - used_before) / (time.monotonic() - start)
    third = len(megabytes) // 3
    peaks = [max(megabytes[part * third:(part + 1) * third]) for part in range(3)]
    title = f"{SECONDS // 60} minutes of rotation at 19 Hz over 200 processes"
    row(f"{title}: peak memory in each third", f"{', '.join(f'{peak:.0f}' for peak in peaks)} MB", "",
        "120 MB, and flat", max(peaks) <= 120 and peaks[2] <= 1.1 * peaks[0])
    row("The recorder's CPU meanwhile", f"{share:.2f}% of a core", "", "0.2%", share <= 0.2)
    measure([ROOTWARD, "merge", *sorted(FOLDER.glob("periods/*.data")), "-o", FOLDER / "all.data"])
    facts = info(FOLDER / "all.data")
    row("What the periods hold", f"{facts['samples']:,} samples of {facts['processes']:,} processes, "
        f"{facts['lost']} lost, {whole_percent(facts):.2f}% whole")

"""Twenty minutes of process churn, and merging its files. Run it as root.

Two recorders watch bench/churn.py at 999 Hz: one with periods of a minute, one with periods of a
second. Memory is the resident size, read twice a second; the first two minutes are left out as warm-up.
It is flat if the peak of the last third is within a tenth of that of the first.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import workloads
from measure import ROOT, ROOTWARD, WORK, best, info, row, whole_percent

SECONDS = int(os.environ.get("SOAK_SECONDS", 1200))
FOLDER = WORK / "soak"
PPROF = ["/usr/lib/go-1.19/bin/go", "tool", "pprof"]


@dataclass
class Recorder:
    process: "subprocess.Popen[bytes]"
    megabytes: list[float] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)

    def look(self) -> None:
        found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        if found:
            self.megabytes.append(int(found[1]) * 1024 / 1e6)
            self.descriptors.append(len(os.listdir(f"/proc/{self.process.pid}/fd")))


def start_recorder(period: str, pid: int) -> Recorder:
    (FOLDER / period).mkdir(parents=True)
    command = [str(ROOTWARD), "record", "--rotate", period, "-o", period, "-p", str(pid)]
    return Recorder(subprocess.Popen(command, cwd=FOLDER, stderr=subprocess.DEVNULL))


def memory_rows() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    program = workloads.known_path()
    with subprocess.Popen([sys.executable, ROOT / "bench/churn.py", str(SECONDS), program],
                          stdout=subprocess.PIPE) as churn:
        recorders = {period: start_recorder(period, churn.pid) for period in ("60s", "1s")}
        while churn.poll() is None:
            for recorder in recorders.values():
                recorder.look()
            time.sleep(0.5)
        rounds = int(churn.communicate()[0])
    for period, recorder in recorders.items():
        if recorder.process.wait() != 0:
            raise RuntimeError(f"the recorder with --rotate {period} failed")
        steady = recorder.megabytes[len(recorder.megabytes) // 10:]
        third = len(steady) // 3
        peaks = [max(steady[part * third:(part + 1) * third]) for part in range(3)]
        row(f"Peak memory in each third of {SECONDS // 60} minutes, --rotate {period}",
            f"{', '.join(f'{peak:.0f}' for peak in peaks)} MB; "
            f"at most {max(recorder.descriptors)} descriptors", "", "flat", peaks[2] <= 1.1 * peaks[0])
    best([ROOTWARD, "merge", *sorted(FOLDER.glob("60s/*")), "-o", FOLDER / "all.data"], 1)
    facts = info(FOLDER / "all.data")
    row("What the minutes hold", f"{facts['samples']:,} samples of {rounds:,} new binaries, "
        f"{facts['lost']} lost,{whole_percent(facts):.2f}% whole")


def merge_rows() -> None:
    recordings = sorted(FOLDER.glob("1s/*.data"))[:1000]
    profiles = [path.with_suffix(".pb.gz") for path in recordings]
    for recording, profile in zip(recordings, profiles):
        subprocess.run([ROOTWARD, "export", recording, "--format", "pprof", "-o", profile], check=True,
                       stderr=subprocess.DEVNULL)
    for kind, paths in (("recordings", recordings), ("pprof files", profiles)):
        parts = (paths[::10], paths)
        small, large = (best([ROOTWARD, "merge", *part, "-o", FOLDER / "all.data"]) for part in parts)
        small_size, large_size = (sum(path.stat().st_size for path in part) for part in parts)
        slower, larger = large.cpu / small.cpu, large_size / small_size
        peer = best([*PPROF, "-proto", *paths], 1) if paths is profiles else None
        row(f"Merging {len(paths):,} {kind}, {large_size / 1e6:.0f} MB",
            f"{large.cpu:.2f} s, {large.peak_mb:.0f} MB: "
            f"{slower:.1f} times as long as 1/{larger:.1f} of them",
            f"go tool pprof: {peer.cpu:.1f} s, {peer.peak_mb:.0f} MB" if peer else "", "linear",
            slower <= 1.25 * larger)


def run() -> None:
    memory_rows()
    merge_rows()

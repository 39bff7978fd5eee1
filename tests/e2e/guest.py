"""Runs shell commands as root in a throw-away QEMU guest, on one of Debian's kernels.

    outcome = guest.boot("6.1", tmp_path, {"first": "rootward record -a -o /out/a.data -- spin"}, [spin])
    outcome["first"].status, outcome["first"].stderr, info(outcome.files / "a.data")

The steps run in order, in /tmp. The guest has busybox, rootward, the given programs in /bin with their
libraries, tracefs, cgroup2 and an ordinary user, `tester`. What a step leaves in /out comes back.
"""

import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import toolbox
from harness import ROOTWARD, installed, run

KERNEL_PACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
KERNELS = list(KERNEL_PACKAGES)

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp PERF_PAGER=cat
mount -t proc p /proc; mount -t sysfs s /sys; mount -t devtmpfs d /dev
mount -t tracefs t /sys/kernel/tracing; mount -t cgroup2 c /sys/fs/cgroup
chmod 755 /; chmod 1777 /tmp /out; cd /tmp
for step in /steps/*; do
  name=/out/.${step#*-}
  sh "$step" >"$name.stdout" 2>"$name.stderr" </dev/null; echo $? >"$name.status"
done
stty -F /dev/ttyS1 raw; tar czf /dev/ttyS1 -C /out .
poweroff -f
"""


@dataclass
class Step:
    status: int
    stdout: str
    stderr: str


@dataclass
class Outcome:
    files: Path

    def __getitem__(self, name):
        status, stdout, stderr = ((self.files / f".{name}.{part}").read_text(errors="replace")
                                  for part in ("status", "stdout", "stderr"))
        return Step(int(status), stdout, stderr)


def kernel_image(version):
    """The kernel is unpacked, never installed."""

    def unpack(folder):
        folder.mkdir()
        query = ["apt-cache", "depends", KERNEL_PACKAGES[version]]
        if "Depends" not in subprocess.run(query, capture_output=True, text=True).stdout:
            subprocess.run(["apt-get", "update", "-qq"], check=True)
        package = re.search(r"Depends: (linux-image\S+)", subprocess.check_output(query, text=True))[1]
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        extract = "dpkg-deb --fsys-tarfile *.deb | tar x --wildcards './boot/vmlinuz-*' && rm *.deb"
        subprocess.run(extract, shell=True, cwd=folder, check=True)

    folder = installed(lambda name: toolbox.cached(name, unpack), f"linux-{version}")
    return next(folder.glob("boot/vmlinuz-*"))


def add_program(root, program):
    program = Path(shutil.which(program) or program)
    shutil.copy(program, root / "bin")
    for library in re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not copy.exists():
            shutil.copy(library, copy)


def boot(version, folder, steps, programs=(), cpus=1, timeout=900):
    if not shutil.which("qemu-system-x86_64"):
        pytest.skip("qemu-system-x86_64 is not installed")
    root = Path(folder) / "guest-root"
    for name in ("bin", "dev", "etc", "out", "proc", "run", "steps", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    for program in ("busybox", ROOTWARD, *programs):
        add_program(root, program)
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\ntester:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\ntester:x:1000:\n")
    for number, (name, script) in enumerate(steps.items()):
        (root / "steps" / f"{number:03}-{name}").write_text(script + "\n")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc -R 0:0 --quiet >../initrd", cwd=root)
    shutil.rmtree(root)

    archive = root.parent / "out.tar.gz"
    console = run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", cpus, "-m", 1024,
                  "-nic", "none", "-display", "none", "-monitor", "none", "-no-reboot",
                  "-serial", "stdio", "-serial", f"file:{archive}",
                  "-kernel", kernel_image(version), "-initrd", root.parent / "initrd",
                  "-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check",
                  stdin=subprocess.DEVNULL, timeout=timeout).stdout
    (root.parent / "initrd").unlink()
    assert archive.stat().st_size > 0, f"the guest sent nothing back:\n{console}"
    with tarfile.open(archive) as files:
        files.extractall(root.parent / "out")
    return Outcome(root.parent / "out")

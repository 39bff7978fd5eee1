"""Runs shell commands as root in a throw-away QEMU guest, on one of Debian's kernels.

    outcome = guest.boot("6.1", tmp_path, {"first": "rootward record -a -o /out/a.data -- spin"}, [spin])
    outcome["first"].status, outcome["first"].stderr, info(outcome.files / "a.data")

The steps run in order, in /tmp. The guest has busybox, rootward, the given programs in /bin with their
libraries, tracefs, cgroup2 and an ordinary user, `tester`. What a step leaves in /out comes back.

The kernels of ARM64_KERNELS run the cross build. Their programs come from arm64_program(), or by their paths
from arm64_root(), whose whole folder can also be given as one of `trees`.
"""

import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import arm64_packages
import pytest
import toolbox
from harness import PROGRAMS, ROOT, ROOTWARD, installed, run

# Each with the release of Debian that has it, if that is not the host's.
KERNEL_PACKAGES = {"5.10": ("linux-image-cloud-amd64", "bullseye"),
                   "6.1": ("linux-image-cloud-amd64", None),
                   "6.12": ("linux-image-6.12-cloud-amd64", None)}
KERNELS = list(KERNEL_PACKAGES)
ARM64_KERNELS = {"arm64-5.10": ("linux-image-arm64", "bullseye"),
                 "arm64-6.1": ("linux-image-cloud-arm64", None),
                 "arm64-6.12": ("linux-image-6.12-cloud-arm64", None),
                 "arm64-16k": ("linux-image-arm64-16k", "trixie")}
ARM64_BUILD = ROOT / "build-arm64-test"

# QEMU's own way to sign pointers is far cheaper to emulate than the architected one.
SIGNING_CPU = "max,pauth-impdef=on,sve=off"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin HOME=/tmp PERF_PAGER=cat
mount -t proc p /proc; mount -t sysfs s /sys; mount -t devtmpfs d /dev
mount -t tracefs t /sys/kernel/tracing; mount -t cgroup2 c /sys/fs/cgroup
chmod 755 /; chmod 1777 /tmp /out; cd /tmp
for step in /steps/*; do
  name=/out/.${step#*-}
  sh "$step" >"$name.stdout" 2>"$name.stderr" </dev/null; echo $? >"$name.status"
done
stty -F "$port" raw; tar czf "$port" -C /out .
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
    root: Path  # The guest's files as it started, for --symfs.

    def __getitem__(self, name):
        status, stdout, stderr = ((self.files / f".{name}.{part}").read_text(errors="replace")
                                  for part in ("status", "stdout", "stderr"))
        return Step(int(status), stdout, stderr)


def apt_options_for(suite, state):
    """Makes apt see another release of Debian, on the host's mirror, with lists of its own in `state`."""
    for name in ("cache/archives/partial", "empty", "lists/partial"):
        (state / name).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(arm64_packages.host_sources(suite))
    return [*arm64_packages.apt_options(state), "-oAPT::Architecture=amd64", "-oAPT::Architectures=amd64"]


def kernel_image(version):
    """The kernel is unpacked, never installed."""
    metapackage, suite = KERNEL_PACKAGES[version]

    def unpack(folder):
        folder.mkdir()
        options = apt_options_for(suite, folder / "apt") if suite else []
        query = ["apt-cache", *options, "depends", metapackage]
        if "Depends" not in subprocess.run(query, capture_output=True, text=True).stdout:
            subprocess.run(["apt-get", *options, "update", "-qq"], check=True)
        package = re.search(r"Depends: (linux-image\S+)", subprocess.check_output(query, text=True))[1]
        subprocess.run(["apt-get", *options, "download", "-qq", package], cwd=folder, check=True)
        extract = "dpkg-deb --fsys-tarfile *.deb | tar x --wildcards './boot/vmlinuz-*' && rm -rf *.deb apt"
        subprocess.run(extract, shell=True, cwd=folder, check=True)

    folder = installed(lambda name: toolbox.cached(name, unpack), f"linux-{version}")
    return next(folder.glob("boot/vmlinuz-*"))


def arm64_root(*packages):
    """A folder with Debian's arm64 packages and all that they need; without any, the cross build's."""
    unpack = arm64_packages.unpacked if packages else arm64_packages.sysroot
    return installed(lambda names: unpack(*names), packages)


def arm64_program(folder, source, *flags, name=None, clang=False):
    """Builds a file of tests/programs: -O2, no frame pointers, signed return addresses."""
    compiler = "aarch64-linux-gnu-" + ("g++" if source.endswith(".cc") else "gcc")
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    program = Path(folder) / (name or Path(source).stem)
    command = ["clang", "--target=aarch64-linux-gnu"] if clang else [compiler]
    # The host's header for USDT markers serves every processor.
    headers = f"-idirafter/usr/include/{os.uname().machine}-linux-gnu"
    run(*command, headers, "-O2", "-fomit-frame-pointer", "-mbranch-protection=standard", "-pthread",
        PROGRAMS / source, *flags, "-o", program)
    return program


def place(source, copy):
    """A hard link where that is possible, since a tree may be large."""
    Path(copy).parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(copy):
        try:
            os.link(Path(source).resolve(), copy)
        except OSError:
            shutil.copy(source, copy)


def add_program(root, program):
    program = Path(shutil.which(program) or program)
    shutil.copy(program, root / "bin")
    for library in re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout):
        place(library, root / library.lstrip("/"))


def add_arm64_program(root, program):
    """Its libraries come from the folder of packages that it lies in, or else from the cross build's."""
    shutil.copy(program, root / "bin")
    packages = next((folder for folder in Path(program).parents if (folder / ".installed").exists()
                     and (folder / "lib/aarch64-linux-gnu").exists()), arm64_root())
    place(packages / "lib/ld-linux-aarch64.so.1", root / "lib/ld-linux-aarch64.so.1")
    waiting = [program]
    while waiting:
        for name in re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", waiting.pop(), status=None).stdout):
            for folder in ("lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"):
                if (packages / folder / name).exists() and not (root / folder / name).exists():
                    place(packages / folder / name, root / folder / name)
                    waiting.append(root / folder / name)


def add_tree(root, tree):
    for folder, folders, files in os.walk(tree):
        for source in (Path(folder, name) for name in folders + files):
            copy = root / source.relative_to(tree)
            if source.is_symlink() and not os.path.lexists(copy):
                copy.symlink_to(source.readlink())
            elif source.is_dir() and not source.is_symlink():
                copy.mkdir(exist_ok=True)
            else:
                place(source, copy)


def machine(version, archive, cpu):
    """QEMU's command for a kernel, and the guest's console and its serial port that leads to `archive`."""
    if version not in ARM64_KERNELS:
        return (["qemu-system-x86_64", "-cpu", cpu or "Nehalem", "-serial", f"file:{archive}",
                 "-kernel", kernel_image(version)], "ttyS0", "ttyS1")
    image = installed(lambda name: arm64_packages.kernel(*ARM64_KERNELS[name]), version)
    return (["qemu-system-aarch64", "-M", "virt", "-cpu", cpu or SIGNING_CPU, "-kernel", image,
             "-chardev", f"file,id=out,path={archive}", "-device", "pci-serial,chardev=out"],
            "ttyAMA0", "ttyS0")


def write_root(root, is_arm64, steps, programs, trees):
    for name in ("bin", "dev", "etc", "out", "proc", "run", "steps", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\ntester:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\ntester:x:1000:\n")
    for number, (name, script) in enumerate(steps.items()):
        (root / "steps" / f"{number:03}-{name}").write_text(script + "\n")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    if is_arm64:
        for program in (arm64_root() / "bin/busybox", ARM64_BUILD / "rootward", *programs):
            add_arm64_program(root, program)
    else:
        for program in ("busybox", ROOTWARD, *programs):
            add_program(root, program)
    for tree in trees:
        add_tree(root, tree)


def boot(version, folder, steps, programs=(), cpus=1, timeout=900, trees=(), memory=1024, cpu=None,
         instruction_time=None, options=""):
    """`trees` are folders whose contents go into the guest's root. They count towards `memory`, in MiB.

    With `instruction_time`, a power of two, an instruction takes so many nanoseconds on any host.
    `options` go to the kernel's command line.
    """
    folder = Path(folder)
    root, archive = folder / "guest-root", folder / "out.tar.gz"
    (qemu, *arguments), console, port = machine(version, archive, cpu)
    if instruction_time:
        arguments += ["-icount", f"shift={instruction_time.bit_length() - 1},sleep=off"]
    if not shutil.which(qemu):
        pytest.skip(f"{qemu} is not installed")
    if version in ARM64_KERNELS and not (ARM64_BUILD / "rootward").exists():
        pytest.skip("there is no cross build; ./dev test --arm64 makes it")
    write_root(root, version in ARM64_KERNELS, steps, programs, trees)
    run("sh", "-c", "find . | cpio -o -H newc -R 0:0 --quiet >../initrd", cwd=root)
    # QEMU 7.2 can translate code on one thread while another patches it, and then keeps the stale int3 with
    # which the kernel flips a static key. The guest panics. So its CPUs take turns on one thread.
    accelerator = "tcg,thread=single" if cpus > 1 else "tcg"
    said = run(qemu, "-accel", accelerator, "-smp", cpus, "-m", memory, "-nic", "none", "-display", "none",
               "-monitor", "none", "-no-reboot", "-serial", "stdio", *arguments, "-initrd", folder / "initrd",
               "-append", f"console={console} quiet panic=-1 mitigations=off no_timer_check port=/dev/{port}"
                          f" {options}",
               stdin=subprocess.DEVNULL, timeout=timeout).stdout
    (folder / "initrd").unlink()
    assert archive.stat().st_size > 0, f"the guest sent nothing back:\n{said}"
    with tarfile.open(archive) as files:
        files.extractall(folder / "out")
    return Outcome(folder / "out", root)

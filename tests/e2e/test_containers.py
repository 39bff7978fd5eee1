"""Containers that crun runs, recorded from the host and from inside our image. The host is a guest."""

import json
import os
import re
from pathlib import Path

import guest
import oci_image
import pytest
from harness import folded, info, needs_root, run
from known_path import exact_share
from single_file import single_file

pytestmark = [pytest.mark.guest, needs_root]

DEPTH = 2000
RECORD = ["record", "-e", "cpu-clock", "-F", "99"]
# Those that the guide asks for. The image runs as root, and the service as another user.
CAPABILITIES = ["CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE", "CAP_SYSLOG"]
# A runtime also gives these, unasked.
USUAL_CAPABILITIES = ["CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_CHOWN", "CAP_FOWNER", "CAP_SETUID", "CAP_SETGID"]

# pivot_root() refuses to leave the kernel's first file system, so crun runs on a mount of it.
START = """
mkdir /moved; mount --rbind / /moved; cd /moved; mount --move . /
chroot . sh -e /containers/run
"""
SCRIPT = """
cd /containers
step() { name=$1; shift; "$@" >/out/$name.said 2>&1 </dev/null || echo "failed with $?" >>/out/$name.said; }
step admin crun run --bundle admin admin
echo 2 >/proc/sys/kernel/perf_event_paranoid
step launched crun run --bundle launched launched
step start crun run --detach --pid-file /containers/pid --bundle service service
pid=$(cat pid)
step by_pid rootward {record} -o /out/by_pid -p $pid --for 1s
step by_cgroup rootward {record} -o /out/by_cgroup -G /service --for 1s
sed -i s/SERVICE/$pid/ sidecar/config.json
step sidecar crun run --bundle sidecar sidecar
step whole_host crun run --bundle whole_host whole_host
crun delete --force service
step around rootward {record} -o /out/around -- crun run --bundle brief brief
echo $pid >/out/pid
""".replace("{record}", " ".join(RECORD))


def write_bundle(folder, template, root, arguments, pid_namespace=None, capabilities=(), mounts=(), uid=0):
    """`pid_namespace` is None for a new one, "" for the host's, or the path of one to join."""
    config = json.loads(template)
    config["root"] = {"path": root, "readonly": True}
    config["process"] |= {"terminal": False, "args": [str(word) for word in arguments],
                          "user": {"uid": uid, "gid": uid},
                          "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities)}
    config["mounts"] += [{"source": source, "destination": place, "type": "bind", "options": ["bind"]}
                         for source, place in mounts]
    namespaces = [entry for entry in config["linux"]["namespaces"] if entry["type"] != "pid"]
    if pid_namespace != "":
        namespaces.append({"type": "pid", **({"path": pid_namespace} if pid_namespace else {})})
    config["linux"] |= {"namespaces": namespaces, "cgroupsPath": f"/{folder.name}"}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def ran(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    containers, arch = folder / "tree/containers", os.uname().machine
    containers.mkdir(parents=True)
    (containers / "run").write_text(SCRIPT)
    oci_image.write(single_file(), arch, "test", folder / "image.tar")
    run("skopeo", "--insecure-policy", "copy", f"oci-archive:{folder}/image.tar", f"oci:{folder}/layout:test")
    run("umoci", "unpack", "--image", f"{folder}/layout:test", containers / "image")
    template = (containers / "image/config.json").read_text()

    # The service's files are at paths that the host lacks, or where the host has another C library.
    program = compiled("known_path.c")
    guest.add_program(made(containers / "files/bin").parent, program)
    made(containers / "files/out")
    service = ["/bin/known_path", DEPTH]
    write_bundle(containers / "service", template, "/containers/files", [*service, 1000], uid=1000)
    write_bundle(containers / "brief", template, "/containers/files", [*service, 0.5], uid=1000)

    guest.place(compiled("known_path.c", "-static"), containers / "static")
    entry = json.loads(template)["process"]["args"][0]
    command = ["--", "/tmp/known_path", DEPTH, 0.5]
    for name, pid_namespace, target in [("admin", None, command), ("launched", None, command),
                                        ("sidecar", "/proc/SERVICE/ns/pid", ["-p", 1, "--for", "1s"]),
                                        ("whole_host", "", ["-a", "--for", "1s"])]:
        # Only that capability gets past Debian's own perf_event_paranoid.
        added = ["CAP_SYS_ADMIN"] if name == "admin" else CAPABILITIES
        write_bundle(containers / name, template, "/containers/image/rootfs",
                     [entry, *RECORD, "-o", name, *target], pid_namespace, added + USUAL_CAPABILITIES,
                     [("/out", "/out"), ("/containers/static", "/tmp/known_path")])
    return guest.boot("6.1", folder, {"all": START}, ["crun"], trees=[containers.parent])


def made(folder):
    folder.mkdir(parents=True)
    return folder


def recording(ran, name):
    assert ran["all"].status == 0, ran["all"].stderr
    said = Path(ran.files, f"{name}.said").read_text()
    assert "failed with" not in said, said
    return ran.files / name


@pytest.mark.parametrize("name",
                         ["by_pid", "by_cgroup", "around", "admin", "launched", "sidecar", "whole_host"])
def test_the_stacks_are_whole_and_named(ran, name):
    assert exact_share(folded(recording(ran, name)), DEPTH) == 1
    assert info(recording(ran, name))["lost"] == 0


@pytest.mark.parametrize("name", ["by_pid", "by_cgroup", "sidecar"])
def test_only_the_container_is_recorded(ran, name):
    assert {stack[0] for stack in folded(recording(ran, name))} == {"known_path"}


def test_process_ids_are_those_that_the_recorder_sees(ran):
    on_host = re.search(r"\d+", (ran.files / "pid").read_text())[0]
    for name, pid in [("by_pid", on_host), ("whole_host", on_host), ("sidecar", 1)]:
        assert exact_share(folded(recording(ran, name), "--pid", pid), DEPTH) == 1

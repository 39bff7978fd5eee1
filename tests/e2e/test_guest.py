"""Privileges, sysctls and system-wide recording, on real kernels under QEMU."""

import json
import re
from collections import Counter

import guest
import pytest
from harness import ROOT, folded, info, rootward, weight
from known_path import exact_share, expected_path, is_marked

pytestmark = pytest.mark.guest

MAX_STACK = "kernel.perf_event_max_stack"
FP = "rootward record -F 199 --call-graph fp"
AS_TESTER = "/bin/setpriv --reuid 1000 --regid 1000 --clear-groups"
WITH_CAPS = f"{AS_TESTER} --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon"
RAISED = f"{FP} --max-stack 2000 --raise-limit -- sh -c 'echo $$ >pid; exec sleep 60'"
DOCTOR = "rootward doctor --json"
UNTIL_RUNNING = "until [ -s pid ]; do usleep 20000; done"


def service_command():
    """As systemd would run it."""
    unit = (ROOT / "examples" / "systemd" / "rootward.service").read_text()
    return re.search(r"^ExecStart=(.*)", unit, re.M)[1].replace("%H", "guest").replace("%S", "/out")


def chain(name, limit, depth=1000, options=""):
    return f"sysctl -qw {MAX_STACK}={limit}; {FP} {options} -o /out/{name} -- with_fp {depth} 0.1"


def sample(name, options="", depth=300, prefix=""):
    return f"{prefix} rootward record -F 199 {options} -o /out/{name} -- known_path {depth} 0.15"


STEPS = {
    "bpf": sample("bpf", "--copy-share 100 -F 49", 10000) + f" && sysctl -n {MAX_STACK}",
    "doctor": DOCTOR,
    "default": f"{FP} -o /out/default -- with_fp 1000 0.1",
    "over": f"{FP} --max-stack 512 -- true",
    "raised": f"{FP} --max-stack 1024 --raise-limit -o /out/raised -- with_fp 1000 0.1 >&2;"
              f" sysctl -n {MAX_STACK}",
    "terminated": f"{RAISED} & {UNTIL_RUNNING}; sysctl -n {MAX_STACK}; kill $!; wait; sysctl -n {MAX_STACK}",
    "killed": f"rm pid; {RAISED} & {UNTIL_RUNNING}; kill -9 $!; wait; kill $(cat pid);"
              f" for i in $(seq 100); do [ $(sysctl -n {MAX_STACK}) = 127 ] && break; usleep 100000; done;"
              f" sysctl -n {MAX_STACK}",
    "unrestored": f"mkdir -p /run; rm pid; {RAISED} & first=$!; {UNTIL_RUNNING}; {DOCTOR}; rm pid;"
                  f" {FP} -o second -- sh -c 'echo $$ >pid; exec sleep 60' & {UNTIL_RUNNING};"
                  f" kill $first; wait $first; kill $!; wait; {DOCTOR}; rootward doctor >/out/unrestored;"
                  f" sysctl -qw {MAX_STACK}=127; {DOCTOR}",
    "service": f"mkdir /out/rootward; known_path 300 600 &"
               f" {service_command()} --for 1.2s --rotate 0.5s; kill $!",
    "busy": f"{FP} -- {FP} -o inner --max-stack 512 --raise-limit -- true",
    "512": chain("512", 512),
    "1024": chain("1024", 1024),
    "0": chain("0", 0),
    "65536": chain("65536", 65536),
    "9000": chain("9000", 30000, 9000, "-F 49 --max-stack 10000"),
    "enomem": chain("enomem", 131064),
    "enomem_auto": sample("enomem_auto") + f"; sysctl -qw {MAX_STACK}=127",
    "paranoid3": sample("paranoid3", prefix=AS_TESTER),
    "paranoid3_caps": sample("paranoid3_caps", prefix=WITH_CAPS),
    "paranoid3_doctor": f"{AS_TESTER} rootward doctor",
    "paranoid2": "sysctl -qw kernel.perf_event_paranoid=2; " + sample("paranoid2", prefix=AS_TESTER),
    "paranoid2_fp": f"{AS_TESTER} {FP} -o /out/paranoid2_fp -- with_fp 50 0.1",
    "paranoid2_caps": "ulimit -l unlimited; " + sample("paranoid2_caps", depth=2000, prefix=WITH_CAPS),
    "paranoid2_all": f"{AS_TESTER} rootward record -a -o all -- true",
    "no_locked_memory": "sysctl -qw kernel.perf_event_mlock_kb=4; ulimit -l 0; "
                        + sample("no_locked_memory", prefix=AS_TESTER),
    "all": "known_path 300 600 & rootward record -F 199 -a --for 0.4s -o /out/all; kill $!",
    "cpu": sample("cpu", "-C 0"),
    "cgroup": "echo +cpu >/sys/fs/cgroup/cgroup.subtree_control;"
              " mkdir /sys/fs/cgroup/job; with_fp 10 600 & outside=$!; known_path 300 600 &"
              " echo $! >/sys/fs/cgroup/job/cgroup.procs;"
              " rootward record -F 199 -G job --for 0.6s -o /out/cgroup; kill $! $outside",
    "no_btf": "mount -t tmpfs t /sys/kernel/btf; " + sample("no_btf") + "; umount /sys/kernel/btf",
    "too_fast": "sysctl -qw kernel.perf_event_max_sample_rate=250; rootward record -F 999 -- true",
    "throttled": "rootward record --call-graph fp -c 200000 -o /out/throttled -- with_fp 5 0.2",
    "lbr": "rootward record --call-graph lbr -- true",
    "no_pmu": "rootward record -e cycles -- true",
}


@pytest.fixture(scope="module", params=guest.KERNELS)
def ran(request, tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("guest")
    with_fp = folder / "with_fp"
    with_fp.symlink_to(compiled("known_path.c", "-O0", "-fno-omit-frame-pointer"))
    return guest.boot(request.param, folder, STEPS, [compiled("known_path.c"), with_fp, "setpriv"])


def recording(ran, name):
    assert ran[name].status == 0, ran[name].stderr
    return ran.files / name


def spinning(ran, name):
    """The stacks whose leaf is spin, while it is in its loop: at its entry the kernel skips its caller."""
    path = recording(ran, name)
    script = rootward("export", path, "--format", "script").stdout
    places = re.findall(r"([\d.]+): .*\n\s+(\w+) spin\+", script)
    (hottest, _), = Counter(address for _, address in places).most_common(1)
    times = [time for time, address in places if address == hottest]
    in_loop = folded(path, "--no-inline", "--time", f"{times[0]},{times[-1]}")
    stacks = [stack for stack in in_loop if stack[-1] == "spin"]
    assert stacks
    return stacks


def assert_fails(step, *phrases):
    assert step.status == 1
    for phrase in phrases:
        assert phrase in step.stderr


def test_bpf_gives_10000_frames_with_the_sysctl_at_127(ran):
    assert info(recording(ran, "bpf"))["properties"]["capture"] == "bpf", ran["bpf"].stderr
    assert exact_share(folded(ran.files / "bpf"), 10000) == 1
    assert ran["bpf"].stdout.split()[-1] == "127"


@pytest.mark.parametrize("name, depth, advice", [("default", 127, 512), ("512", 512, 1024)])
def test_a_chain_that_fills_the_limit_is_marked(ran, name, depth, advice):
    for stack in spinning(ran, name):
        assert stack[1:] == ("[truncated: max-stack]", *expected_path(1000)[-depth:])
    assert re.search(r"truncated \([\d.]+%\), max-stack", ran[name].stderr)
    assert f"--max-stack {advice} --raise-limit" in ran[name].stderr


@pytest.mark.parametrize("name", ["1024", "65536", "raised"])
def test_a_chain_within_the_limit_is_whole(ran, name):
    for stack in spinning(ran, name):
        assert not is_marked(stack)
        assert stack[stack.index("main"):] == expected_path(1000)


def test_a_limit_of_0_leaves_a_marked_leaf(ran):
    assert spinning(ran, "0") == [("with_fp", "[truncated: max-stack]", "spin")]
    assert f"{MAX_STACK} is 0" in ran["0"].stderr


def test_a_chain_too_long_for_its_record_is_clamped(ran):
    for stack in spinning(ran, "9000"):
        assert stack[1:] == ("[truncated: max-stack]", *expected_path(9000)[-8181:])
    assert "clamped from 10,000 to 8,181" in ran["9000"].stderr
    assert "corrupt-chain" not in info(ran.files / "9000")["truncated"]


def test_a_depth_above_the_sysctl_is_explained(ran):
    assert_fails(ran["over"], f"{MAX_STACK}, which is 127", f"sysctl -w {MAX_STACK}=512", "--raise-limit")


def test_doctor_tells_of_a_limit_that_could_not_be_restored(ran):
    during, after, mended = (json.loads(line)["leftovers"] for line in ran["unrestored"].stdout.splitlines())
    assert "stays raised" in ran["unrestored"].stderr and during == mended == []
    assert [each["command"] for each in after] == [f"sudo sysctl -w {MAX_STACK}=127"]
    assert "from 127 to 2000, and could not restore it" in (ran.files / "unrestored").read_text()


def test_the_example_service(ran):
    periods = sorted((ran.files / "rootward").iterdir())
    assert len(periods) >= 2 and all(info(path)["labels"] == {"host": "guest"} for path in periods)
    assert exact_share(sum(map(folded, periods), Counter()), 300) == 1


def test_a_raised_limit_is_restored_however_the_recorder_ends(ran):
    assert ran["raised"].stdout.split() == ["127"]
    assert ran["terminated"].stdout.split() == ["2000", "127"]
    assert ran["killed"].stdout.split() == ["127"]


def test_ebusy_is_explained(ran):
    assert_fails(ran["busy"], "EBUSY", MAX_STACK, "Stop the other profiler")


def test_enomem_is_explained_and_spares_user_stacks(ran):
    assert_fails(ran["enomem"], "ENOMEM", f"{MAX_STACK} is 131064", "4,194,336 bytes", "sysctl -w")
    assert "Kernel frames are missing" in ran["enomem_auto"].stderr
    assert weight(folded(ran.files / "enomem_auto"), lambda s: s[-1] == "spin" and is_marked(s)) == 0
    assert spinning(ran, "enomem_auto")


@pytest.mark.parametrize("name", ["paranoid3", "paranoid3_caps"])
def test_paranoid_3_leaves_ptrace(ran, name):
    assert ran[name].status == 0
    assert "through ptrace" in ran[name].stderr and "perf_event_paranoid is 3" in ran[name].stderr


def test_paranoid_2_records_user_space(ran):
    assert exact_share(folded(recording(ran, "paranoid2")), 300) == 1
    assert ran["paranoid2"].stderr.count("Kernel time is missing") == 1
    assert all(stack[stack.index("main"):] == expected_path(50) for stack in spinning(ran, "paranoid2_fp"))
    assert_fails(ran["paranoid2_all"], "perf_event_paranoid is 2", "whole CPUs")


def test_two_capabilities_give_the_full_path_at_paranoid_2(ran):
    facts = info(recording(ran, "paranoid2_caps"))
    assert (facts["properties"]["capture"], facts["joined"]) == ("bpf", 0)
    assert exact_share(folded(ran.files / "paranoid2_caps"), 2000) == 1


def test_the_locked_memory_limit_is_explained(ran):
    assert_fails(ran["no_locked_memory"], "perf_event_mlock_kb", "ulimit -l")


@pytest.mark.parametrize("name", ["all", "cpu", "cgroup"])
def test_whole_cpus_and_cgroups(ran, name):
    assert exact_share(folded(recording(ran, name), "--comm", "known_path"), 300) == 1


def test_a_cgroup_leaves_out_other_processes(ran):
    assert "with_fp" not in {stack[0] for stack in folded(recording(ran, "cgroup"))}


def test_a_kernel_that_cannot_run_the_program_falls_back_and_says_why(ran):
    assert "needs /sys/kernel/btf/vmlinux" in ran["no_btf"].stderr
    assert exact_share(folded(recording(ran, "no_btf")), 300) == 1


def test_rates_above_the_limit_are_refused_or_counted(ran):
    assert_fails(ran["too_fast"], "perf_event_max_sample_rate, which is 250", "-F 250")
    assert info(recording(ran, "throttled"))["counters"]["throttled"] > 0
    assert "throttled" in ran["throttled"].stderr


def test_missing_hardware_is_explained(ran):
    assert_fails(ran["lbr"], "needs a hardware event", "4 to 32 frames")
    assert_fails(ran["no_pmu"], "no PMU", "-e cpu-clock")


def test_doctor_agrees_with_what_worked(ran):
    report = json.loads(ran["doctor"].stdout)
    assert {name: path["works"] for name, path in report["paths"].items()} == {
        "bpf": True, "dump": True, "fp": True, "lbr": False, "ptrace": True}
    assert report["paths"]["fp"]["max_frames"] == 127
    assert report["sysctls"]["kernel.perf_event_paranoid"] == 3
    assert "sudo sysctl -w kernel.perf_event_paranoid=2" in ran["paranoid3_doctor"].stdout

"""Whole stacks on Linux 5.10, whose BPF programs are built apart, and the dump where those cannot run."""

import re

import guest
import pytest
from harness import ROOTWARD, folded, info, run, weight, whole_share
from known_path import exact_share
from test_calls import paths_of
from tracing import functions, parse_objects

pytestmark = pytest.mark.guest

DEPTH = 10000
RECORD = "rootward record -F 99 --copy-share 100"
WITH_CAPS = ("/bin/setpriv --reuid 1000 --regid 1000 --clear-groups"
             " --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon")
LOCKDOWN = "/sys/kernel/security/lockdown"


def sample(name, prefix=""):
    return f"{prefix} {RECORD} -o /out/{name} -- known_path 300 0.15"


STEPS = {
    "cpu": f"{RECORD} -o /out/cpu -- sh -c 'ulimit -l >/out/limit; known_path {DEPTH} 0.5;"
           " shapes threads; shapes on_signal_stack; shapes untouched'",
    "waits": f"{RECORD} -F 9 --off-cpu -o /out/waits -- sh -c 'traced naps 5 {DEPTH}; traced contend 150'",
    # The two uprobes of leaf are at one address, and differ only in their cookies.
    "trace": "rootward trace --json --stack -e getppid,uprobe:traced:leaf,uretprobe:traced:leaf --"
             f" sh -c 'traced syscalls 2 {DEPTH}; traced calls 2 {DEPTH}'",
    "nested": "rootward trace --json --stack -e kretprobe:do_sys_openat2,kprobe:do_filp_open -- traced files",
    "under_probe": f"{RECORD} -e cpu-clock,kretprobe:vfs_read -o /out/under_probe --"
                   " dd if=/dev/zero of=/dev/null bs=4M count=100",
    "calls": "rootward calls -f t_work -f t_leaf -o /out/calls -- threads threads",
    "little_memory": "sysctl -qw kernel.perf_event_paranoid=2; " + sample("little_memory", WITH_CAPS),
    "4.18": sample("4.18", "like_linux_4_18"),
    "4.18_attached": "/bin/unshare -m known_path 300 600 &"
                     f" usleep 300000; like_linux_4_18 {RECORD} -p $! --for 0.4s -o /out/4.18_attached;"
                     " status=$?; kill $!; exit $status",
    "4.18_waits": "like_linux_4_18 rootward record --off-cpu -- true",
    # A lockdown cannot be lifted.
    "integrity": f"mount -t securityfs s /sys/kernel/security; echo integrity >{LOCKDOWN}; "
                 + sample("integrity"),
    "lockdown": f"echo confidentiality >{LOCKDOWN}; " + sample("lockdown"),
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory, compiled):
    programs = [*map(compiled, ("known_path.c", "shapes.c", "trace/traced.c", "like_linux_4_18.c")),
                compiled("calls/threads.c", "-Wl,--no-as-needed", "-lgcc_s"), "setpriv", "unshare"]
    return guest.boot("5.10", tmp_path_factory.mktemp("guest"), STEPS, programs)


def recording(ran, name, capture=None):
    assert ran[name].status == 0, ran[name].stderr
    assert capture in (None, info(ran.files / name)["properties"].get("capture")), ran[name].stderr
    return ran.files / name


def hits(ran, name):
    assert ran[name].status == 0, ran[name].stderr
    return parse_objects(ran[name].stdout)


def test_no_function_is_static():
    """The verifier would remove code around its calls; see bpf/portable.bpf.h."""
    objects = list((ROOTWARD.parent / "embedded").glob("*_baseline.bpf.o"))
    assert objects and not re.findall(r"FUNC +LOCAL.*", run("readelf", "-sW", *objects).stdout)


def test_samples_of_10000_frames(ran):
    path = recording(ran, "cpu", "bpf")
    assert exact_share(folded(path, "--comm", "known_path"), DEPTH) == 1
    facts = info(path, "--comm", "known_path")
    assert (facts["joined"], facts["lost"]) == (0, 0) and whole_share(facts) > 0.9


def test_threads_signal_stacks_and_untouched_pages(ran):
    spinning = [stack for stack in folded(recording(ran, "cpu"), "--no-inline") if "spin" in stack]
    assert not any(stack[1].startswith("[") for stack in spinning)
    assert {(frame, stack.count("nest")) for stack in spinning for frame in stack
            if frame in ("thread_main", "handler", "untouched")} == {
                ("thread_main", 2000), ("handler", 1000), ("untouched", 3)}


def test_the_command_keeps_its_limit_on_locked_memory(ran):
    assert (ran.files / "limit").read_text() == "64\n"


def test_waits_of_10000_frames_are_told_from_preemption(ran):
    stacks = folded(recording(ran, "waits"), "--event", "off-cpu", "--weight", "value", "--no-inline")
    naps = [stack for stack in stacks if "nap" in stack]
    assert {(stack[1], stack.count("descend")) for stack in naps} == {("_start", DEPTH)}
    assert weight(stacks, lambda stack: "do_nanosleep" in stack and stack[-1] == "__schedule") > 0.05e9
    preempted = weight(stacks, lambda stack: "work" in stack and stack[-1] == "[waiting for a CPU]")
    assert preempted >= 0.9 * weight(stacks, lambda stack: "work" in stack) > 0


def test_system_calls_and_probes_at_10000_frames(ran):
    deep = [hit for hit in hits(ran, "trace") if hit["comm"] == "traced"]
    assert [hit["event"].split(":")[0] for hit in deep] == ["getppid"] * 2 + ["uprobe", "uretprobe"] * 2
    assert [hit["result"] for hit in deep[3::2]] == ["0", "0x2"]
    assert {(functions(hit)[0], functions(hit).count("descend")) for hit in deep} == {("_start", DEPTH)}


def test_a_kernel_stack_that_a_return_probe_cuts_is_marked(ran):
    inner = [hit for hit in hits(ran, "nested") if hit["event"] == "kprobe:do_filp_open"]
    assert inner and all(hit["truncated"] == "max-stack" for hit in inner)
    assert {functions(hit)[-2:] for hit in inner} == {("do_sys_openat2", "do_filp_open")}
    outer = [hit for hit in hits(ran, "nested") if hit not in inner]
    assert outer and all("do_syscall_64" in functions(hit) and "truncated" not in hit for hit in outer)


def test_calls(ran):
    assert paths_of(recording(ran, "calls")) == {"t_work": 4, "t_work;t_leaf": 1000}


def test_a_lockdown_for_integrity_allows_bpf(ran):
    assert exact_share(folded(recording(ran, "integrity", "bpf")), 300) == 1


@pytest.mark.parametrize("name, cause, remedy", [
    ("little_memory", "limit on locked memory", "ulimit -l"),
    ("4.18", "lacks features", "Linux 5.10 or later"),
    ("4.18_attached", "lacks features", "Linux 5.10 or later"),
    ("lockdown", "lockdown forbids", "lockdown=integrity")])
def test_one_line_says_why_the_dump_is_used(ran, name, cause, remedy):
    assert exact_share(folded(recording(ran, name, "dump")), 300) == 1
    assert len(re.findall(f"64 KiB dump.*{cause}.*{remedy}", ran[name].stderr)) == 1


def test_what_needs_bpf_says_which_kernel_has_it(ran):
    assert ran["4.18_waits"].status == 1 and "Linux 5.10 or later" in ran["4.18_waits"].stderr


def test_a_sample_whose_callers_a_return_probe_hides_is_marked(ran):
    stacks = folded(ran.files / "under_probe", "--event", "cpu-clock")
    reading = [stack for stack in stacks if "read_zero" in stack]
    assert reading and all(stack[1] == "[truncated: max-stack]" for stack in reading)

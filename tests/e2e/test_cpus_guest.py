"""What takes a whole machine to show: programs beside the target, CPUs that come and go, a faulty kernel."""

import guest
import pytest
from harness import folded, info, weight
from known_path import exact_share

pytestmark = pytest.mark.guest

CPU_1 = "/sys/devices/system/cpu/cpu1/online"
RECORD = "rootward record -F 199"
ON_CPU_1 = "taskset -c 1 known_path 30 1"
OFF_AND_ON = f"echo 0 >{CPU_1}; echo 1 >{CPU_1}; {ON_CPU_1}"


def as_if(release, build, command):
    """Runs `command` where the kernel seems to be another."""
    return (f"echo '{release}' >osrelease; echo '{build}' >version; for name in osrelease version; do"
            f" mount --bind $name /proc/sys/kernel/$name; done; {command}; status=$?;"
            " umount /proc/sys/kernel/osrelease /proc/sys/kernel/version; exit $status")


FAULTY = ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)")
MENDED = ("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)")

STEPS = {
    "beside": "shares loop 1000000 600 & other=$!;"
              f" {RECORD} -e cpu-clock,page-faults -o /out/launched -- known_path 30 0.3;"
              f" known_path 30 600 & {RECORD} -p $! --for 0.3s -o /out/attached; kill $! $other",
    "all": f"{RECORD} -a -o /out/all -- sh -c '{OFF_AND_ON}'",
    "late": f"echo 0 >{CPU_1}; {RECORD} -o /out/late -- sh -c 'echo 1 >{CPU_1}; {ON_CPU_1}'",
    "late_dump": f"echo 0 >{CPU_1}; {RECORD} --call-graph dwarf -o /out/late_dump --"
                 f" sh -c 'echo 1 >{CPU_1}; {ON_CPU_1}'",
    "faulty": as_if(*FAULTY, f"{RECORD} -o /out/faulty -- known_path 30 0.2"),
    "faulty_waits": as_if(*FAULTY, f"{RECORD} --off-cpu -- true"),
    "faulty_syscalls": as_if(*FAULTY, "rootward trace -e exit_group -- true"),
    "mended": as_if(*MENDED, f"{RECORD} -o /out/mended -- true"),
}


@pytest.fixture(scope="module", params=guest.KERNELS)
def ran(request, tmp_path_factory, compiled):
    programs = [compiled("known_path.c"), compiled("shares.c")]
    return guest.boot(request.param, tmp_path_factory.mktemp("guest"), STEPS, programs, cpus=2)


@pytest.mark.parametrize("name", ["launched", "attached"])
def test_the_timers_of_whole_cpus_record_the_target_alone(ran, name):
    assert info(ran.files / name)["properties"]["capture"] == "bpf", ran["beside"].stderr
    assert info(ran.files / name)["processes"] == 1
    assert exact_share(folded(ran.files / name), 30) == 1


@pytest.mark.parametrize("name", ["all", "late", "late_dump"])
def test_a_cpu_that_comes_online_is_sampled(ran, name):
    stacks = folded(ran.files / name, "--comm", "known_path", "--weight", "value")
    assert weight(stacks, lambda stack: "spin" in stack) > 0.3e9, ran[name].stderr
    assert exact_share(stacks, 30) == 1


def test_a_kernel_that_could_freeze_runs_no_program_in_interrupts(ran):
    assert info(ran.files / "faulty")["properties"]["capture"] == "dump"
    assert exact_share(folded(ran.files / "faulty"), 30) == 1
    assert "can freeze" in ran["faulty"].stderr and "6.1.36" in ran["faulty"].stderr
    assert ran["faulty_waits"].status == 1 and "can freeze" in ran["faulty_waits"].stderr
    assert "exit_group" in ran["faulty_syscalls"].stdout
    assert info(ran.files / "mended")["properties"]["capture"] == "bpf"

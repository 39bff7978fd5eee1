"""An ordinary user on Debian's kernel, which refuses it perf events, under each of Yama's settings."""

import guest
import pytest
from harness import folded, info
from known_path import exact_share

SCOPE = "sysctl -qw kernel.yama.ptrace_scope"
SCENES = "timeouts sockets devices pipes streams signals alarms jobs traced privileges"


def as_tester(command):
    return f"su tester -c '{command}'"


def attach(name):
    return as_tester(f"known_path 50 100 >/dev/null & rootward record -o /out/{name} -p $! --for 1s; "
                     "status=$?; kill $!; exit $status")


STEPS = {
    "attached": attach("attached"),
    "orphan": f"{SCOPE}=1; " + as_tester(
        'rootward record -o /out/orphan -- sh -c "(known_path 2000 0.5 &) | cat"'),
    "refused": attach("refused"),
    "undisturbed": "cp /bin/undisturbed privileged; chmod 4755 privileged; " + as_tester(
        f"rootward record -F 1000 --copy-share 100 -o /out/undisturbed -- undisturbed 0.5 {SCENES}"),
    "nothing": f"{SCOPE}=2; " + as_tester("rootward record -o /out/nothing -- true"),
}


@pytest.fixture(scope="module", params=[
    pytest.param("6.12", marks=pytest.mark.guest),
    pytest.param("arm64-6.12", marks=[pytest.mark.guest, pytest.mark.arm64])])
def ran(request, tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("guest")
    is_arm64 = request.param in guest.ARM64_KERNELS
    programs = [guest.arm64_program(folder, source) if is_arm64 else compiled(source)
                for source in ("known_path.c", "undisturbed.c")]
    # Two emulated CPUs would take long turns, and the recorder on one often miss a thread on the other.
    return guest.boot(request.param, folder, STEPS, programs)


def test_without_yama_a_running_process_is_sampled(ran):
    assert "perf_event_paranoid is 3. Run under sudo." in ran["attached"].stderr
    assert exact_share(folded(ran.files / "attached"), 50) == 1


def test_under_scope_1_a_command_is_sampled_even_in_its_orphans(ran):
    assert info(ran.files / "orphan")["properties"]["capture"] == "ptrace"
    assert exact_share(folded(ran.files / "orphan"), 2000) == 1
    assert ran["refused"].status == 1 and "ptrace_scope is 1" in ran["refused"].stderr


def test_the_program_notices_nothing(ran):
    assert ran["undisturbed"].status == 0, ran["undisturbed"].stdout
    assert info(ran.files / "undisturbed")["samples"] > 0


def test_scope_2_is_explained(ran):
    assert ran["nothing"].status == 1
    assert "perf_event_paranoid is 3, and kernel.yama.ptrace_scope is 2" in ran["nothing"].stderr

"""The tests of test_guest.py and test_trace_guest.py, on an arm64 kernel."""

import guest
import pytest
import test_guest
import test_trace_guest
from known_path import expected_path

pytestmark = [pytest.mark.guest, pytest.mark.arm64, pytest.mark.arm64_long]

# Two name functions of x86-64's kernel, and test_arm64.py has their like. The third is below.
OF_X86 = {"test_who_allocates_the_callchain_buffers", "test_probes_of_each_kind",
          "test_a_chain_too_long_for_its_record_is_clamped"}

for module in (test_guest, test_trace_guest):
    globals().update({name: test for name, test in vars(module).items()
                      if name.startswith("test_") and name not in OF_X86})


def boot(folder, steps, programs):
    """As on x86-64, this guest has no PMU."""
    tools = [guest.arm64_root("util-linux") / "usr/bin" / name for name in ("setpriv", "unshare")]
    return guest.boot("arm64-6.12", folder, steps, [*programs, *tools], cpu=f"{guest.SIGNING_CPU},pmu=off")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    with_fp = guest.arm64_program(folder, "known_path.c", "-O0", "-fno-omit-frame-pointer", name="with_fp")
    return boot(folder, test_guest.STEPS, [guest.arm64_program(folder, "known_path.c"), with_fp])


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    return boot(folder, test_trace_guest.STEPS, [guest.arm64_program(folder, "trace/traced.c")])


def test_a_chain_leaves_room_for_the_link_register(ran):
    for stack in test_guest.spinning(ran, "9000"):
        assert stack[1:] == ("[truncated: max-stack]", *expected_path(9000)[-8179:])
    assert "clamped from 10,000 to 8,179" in ran["9000"].stderr

"""Machines with several groups of CPUs, each with its own ring."""

import guest
import pytest
from harness import folded, info, weight
from known_path import expected_path, from_main

CPUS = 18
BUSY = (1, 8, 9, 17)
ON_EACH = "sh -c '" + " ".join(f"taskset -c {cpu} known_path {300 + cpu} 0.5 &" for cpu in BUSY) + " wait'"

# Each sleep ends on a CPU of another group than it began on.
MOVING = "sh -c 'taskset -c 0 sleep 1 & sleep 0.5; taskset -p -c 17 $!; wait'"

STEPS = {
    "cpu": f"rootward record -F 199 -o /out/cpu -- {ON_EACH}",
    "moving": f"rootward record --off-cpu -F 19 -o /out/moving -- {MOVING}",
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory, compiled):
    return guest.boot("6.1", tmp_path_factory.mktemp("guest"), STEPS, [compiled("known_path.c")], cpus=CPUS)


@pytest.mark.guest
def test_the_ring_of_every_group_is_read(ran):
    facts = info(ran.files / "cpu")
    assert (facts["properties"]["capture"], facts["lost"]) == ("bpf", 0), ran["cpu"].stderr
    paths = {from_main(stack) for stack in folded(ran.files / "cpu") if "spin" in stack}
    assert paths == {expected_path(300 + cpu) for cpu in BUSY}


@pytest.mark.guest
def test_a_wait_may_end_in_another_ring(ran):
    stacks = folded(ran.files / "moving", "--event", "off-cpu", "--comm", "sleep", "--weight", "value")
    assert weight(stacks, lambda stack: any("nanosleep" in frame for frame in stack)) > 1.4e9
    assert info(ran.files / "moving")["lost"] == 0

"""Only what changed in a stack is sent and walked. The result must still be the program's stack."""

import bisect
import re

import pytest
from harness import folded, info, needs_root, rootward
from known_path import expected_path
from test_unprivileged import timed_stacks

pytestmark = needs_root


@pytest.mark.parametrize("alike", [[], ["alike"]], ids=["different", "differing-only-at-the-root"])
def test_a_stack_that_regrows_by_another_path_is_never_the_old_one(tmp_path, compiled, alike):
    path = tmp_path / "rootward.data"
    output = rootward("record", "-o", path, "--", compiled("known_path.c"), 1500, 0.01, 40, *alike).stdout
    starts = [float(time) for time in re.findall(r"start (\S+)", output)]
    paths = [expected_path(1500, number, bool(alike)) for number in range(len(starts))]
    seen = set()
    for time, frames in timed_stacks(path):
        if "spin" in frames and frames[0] == "_start":
            number = bisect.bisect(starts, time) - 1
            assert frames[frames.index("main"):frames.index("spin") + 1] == paths[number]
            seen.add(number)
    assert len(seen) > 30


def test_every_hit_of_threads_that_share_the_mirrors_has_its_own_path(tmp_path, compiled):
    path = tmp_path / "rootward.data"
    program = compiled("known_path.c")
    script = " ".join(f"{program} {depth} 0 50 &" for depth in (300, 301, 5000, 5001)) + " wait"
    rootward("record", "-e", "clock_gettime", "-o", path, "--", "sh", "-c", script)
    stacks = folded(path)
    found = {stack[stack.index("main"):stack.index("spin") + 1] for stack in stacks if "spin" in stack}
    assert info(path)["lost"] == 0
    assert found == {expected_path(depth, number) for depth in (300, 301, 5000, 5001) for number in range(50)}

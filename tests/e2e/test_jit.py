"""Code that a JIT announces in a map or a jitdump file."""

import os
import shutil
from pathlib import Path

import pytest
from containers import record_in_container
from harness import folded, needs_root, rootward, run

pytestmark = needs_root

PERF_RECORD = ["perf", "record", "-o", "perf.data", "-gN", "--no-bpf-event"]


def callers_of_compiled_code(recording):
    stacks = [stack for stack in folded(recording, "--no-inline") if "before" in stack or "after" in stack]
    stacks = [[name.removesuffix(" [uncertain]") for name in stack] for stack in stacks]
    return {pair for stack in stacks for pair in zip(stack, stack[1:])
            if pair[0] in ("before", "after") and pair[1] in ("old_one", "new_one")}


BY_TIME = {("before", "old_one"), ("after", "new_one")}


@pytest.mark.parametrize("form", ["map", "dump"])
def test_a_reused_address_has_the_name_that_held_at_the_time(compiled, form):
    os.remove(rootward("record", "--", compiled("tiny_jit.c"), form).stdout.strip())
    assert callers_of_compiled_code("rootward.data") == BY_TIME


def test_a_jitdump_names_perfs_samples_by_time(compiled):
    run(*PERF_RECORD, "-k", "monotonic", compiled("tiny_jit.c", "-fno-omit-frame-pointer"), "dump")
    assert callers_of_compiled_code("perf.data") == BY_TIME


def test_a_map_is_found_inside_a_container(compiled):
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp; exec /proc/self/fd/3 map wait'
    recording = record_in_container(script, compiled("tiny_jit.c"), until_open="/tmp/perf-1.map")
    assert callers_of_compiled_code(recording) == BY_TIME


def test_a_map_is_trusted_only_if_it_is_the_users_own_file(compiled, tmp_path):
    program = compiled("tiny_jit.c", "-fno-omit-frame-pointer")
    path = Path(run(*PERF_RECORD, program, "map").stdout.strip())
    try:
        assert ("before", "old_one") in callers_of_compiled_code("perf.data")
        os.chown(path, 12345, 12345)
        assert callers_of_compiled_code("perf.data") == set()
        assert "belongs to neither" in rootward("info", "perf.data", "--json").stdout
        os.chown(path, 0, 0)
        shutil.move(path, "moved.map")
        path.symlink_to(tmp_path / "moved.map")
        assert callers_of_compiled_code("perf.data") == set()
    finally:
        path.unlink()

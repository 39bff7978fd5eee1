"""Node, and code that any other JIT announces in a map or a jitdump file."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from containers import record_in_container
from harness import PROGRAMS, ROOTWARD, conda, folded, info, needs_root, rootward, run, weight, whole_share

pytestmark = needs_root

CALLS = PROGRAMS / "calls.js"
PERF_RECORD = ["perf", "record", "-o", "perf.data", "-gN", "--no-bpf-event"]
PATH = ["first", "second", "third", "fourth"]
TIERS = {
    "interpreted": ["--no-opt", "--no-maglev", "--no-sparkplug"],
    "baseline": ["--no-opt", "--no-maglev", "--always-sparkplug"],
    "optimised": ["--no-turbo-inlining", "--no-maglev-inlining"],
}


@pytest.fixture(params=["node", "node24"])
def node(request):
    return shutil.which("node") if request.param == "node" else conda("node24") / "node"


def tier_flags(node, tier):
    """Debian 12's Node 18 has no Maglev, and refuses its flags."""
    has_maglev = "  --maglev " in run(node, "--v8-options").stdout
    return [flag for flag in TIERS[tier] if has_maglev or "maglev" not in flag]


def assert_javascript_frames_are_in_order(recording):
    stacks = folded(recording)

    def is_right(stack):
        ours = [name for name in stack if name in ("descend", *PATH)]
        return ours[:1500] == ["descend"] * 1500 and ours[1500:] == PATH[:len(ours) - 1500]

    at_bottom = weight(stacks, lambda stack: any(name in PATH for name in stack))
    assert at_bottom > 50
    assert weight(stacks, is_right) >= 0.98 * at_bottom
    assert whole_share(info(recording)) >= 0.99


@pytest.mark.parametrize("tier", TIERS)
def test_every_javascript_frame_is_there_in_order(record, node, tier):
    flags = tier_flags(node, tier)
    assert_javascript_frames_are_in_order(record("-F", 1999, "--", node, *flags, CALLS, 1500, 0.3))


def test_builtins_that_v8_copied_keep_their_names(record):
    # The V8 of Node 20 copies its builtins where it cannot map its own file again. That of 24 does not.
    folder = conda("node20")
    shutil.copy(next(folder.parent.glob("lib/libnode.so.*")), "libnode")
    script = 'exec 3<libnode; rm libnode; LD_PRELOAD=/proc/self/fd/3 exec "$@"'
    recording = record("--", "sh", "-c", script, "sh", folder / "node", *TIERS["baseline"], CALLS, 10, 0.4)
    assert any(("second", "Builtins_ArrayMap") in zip(stack, stack[1:]) for stack in folded(recording))


def test_node_leaves_nothing_behind(node, tmp_path):
    Path("below/here").mkdir(parents=True)
    script = "new (require('worker_threads').Worker)('1', {eval: true, env: {...process.env}}); process.pid"
    done = rootward("record", "--", "sh", "-c", '"$0" -p "$1" && cd below/here && "$0" -p "$1"', node, script)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["rootward.data"]
    assert [Path(f"/tmp/perf-{pid}.map").exists() for pid in done.stdout.split()] == [False, False]


def test_node_without_a_compiler_leaves_nothing_behind(node):
    pid = rootward("record", "--", node, "--jitless", "-p", "process.pid").stdout.strip()
    assert os.listdir() == ["rootward.data"] and not Path(f"/tmp/perf-{int(pid)}.map").exists()


def test_node_prints_no_log_in_a_folder_that_it_cannot_write():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        script = "for (const end = Date.now() + 1500; Date.now() < end; ); 'hello'"
        done = rootward("record", "--user", "nobody", "--", "node", "-p", script, cwd=folder)
    assert done.stdout == "hello\n" and "may write to" in " ".join(done.stderr.split())


@pytest.mark.parametrize("command, asks", [("calls -f malloc", False), ("trace -s -e exit", False),
                                           ("trace -o hits -e exit", True)])
def test_node_is_asked_for_names_only_where_stacks_are_walked(command, asks):
    done = rootward(*command.split(), "--", "env", env={"PATH": os.defpath})
    assert ("NODE_OPTIONS=" in done.stdout) == asks


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_node_leaves_nothing_behind_a_killed_recorder(tmp_path):
    command = [ROOTWARD, "record", "--", "node", "-e", "console.log(process.pid); while (true);"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as recorder:
        pid = int(recorder.stdout.readline())
        try:
            files = [Path(f"/tmp/perf-{pid}.map"), *tmp_path.glob("isolate-*")]
            wait_until(lambda: '"samples"' in (said := rootward("info", "--json", status=None).stdout)
                       and json.loads(said)["samples"] > 500)
            assert [file.exists() for file in files] == [True, True]
            recorder.kill()
            wait_until(lambda: not any(file.exists() for file in files))
        finally:
            recorder.kill()
            os.kill(pid, 9)


def test_a_file_of_another_user_is_not_removed(tmp_path):
    script = "fs.chownSync(fs.readdirSync('.').find(name => name.startsWith('isolate')), 12345, 12345)"
    rootward("record", "--", "node", "-e", script)
    assert len(list(tmp_path.glob("isolate-*"))) == 1


def test_files_that_the_user_asked_node_for_are_kept(tmp_path):
    pid = rootward("record", "--", "node", "--prof", "--perf-basic-prof", "-p", "process.pid").stdout.strip()
    os.remove(f"/tmp/perf-{pid}.map")
    assert len(list(tmp_path.glob(f"isolate-*-{pid}-v8.log"))) == 1


@pytest.mark.parametrize("flag, is_added", [("--prof", False), ("--cpu-prof", False), ("--profile", True)])
def test_v8s_own_profiler_is_spared_the_flag_that_deadlocks_it(flag, is_added):
    options = rootward("record", "--", "sh", "-c", "echo $NODE_OPTIONS", flag).stdout
    assert "--perf-basic-prof" in options and ("--interpreted-frames-native-stack" in options) == is_added


def test_an_attached_node_is_walked_to_its_root_marked_and_is_told_the_flags(tmp_path):
    with subprocess.Popen(["node", CALLS, "300", "600"], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            done = rootward("record", "-p", child.pid, "--for", "0.5s")
        finally:
            child.kill()
    facts = info("rootward.data")
    marked = weight(folded("rootward.data"), lambda stack: "[JavaScript: frames not read]" in stack and
                    stack[1:3] == ("[truncated: unread-runtime]", "_start"))
    assert marked > facts["whole"] and facts["max_depth"] > 300
    assert marked + facts["whole"] >= 0.97 * (facts["samples"] - facts["kernel_only"])
    assert "--perf-basic-prof --interpreted-frames-native-stack" in " ".join(done.stderr.split())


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

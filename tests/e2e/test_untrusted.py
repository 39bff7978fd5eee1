"""A profiled process cannot have the recorder read a file that it could not read itself.

Each case runs as root too, where the same file is read, which shows that the path does lead to it.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOTWARD, folded, needs_root, rootward, run
from processes import await_samples, running

pytestmark = needs_root
as_each_user = pytest.mark.parametrize("user", ["root", "nobody"])


@pytest.fixture(autouse=True)
def in_public_folder(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="rootward-untrusted-") as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("HOME", folder)  # perf's cache there may hold the same programs, by build id.
        os.mkdir("private", 0o700)
        yield


def has_name(name, *options):
    return any(name in stack for stack in folded("rootward.data", *options))


def split_off_names(program):
    """Leaves `stripped`, whose debug link is "names", and the debug file in the private folder."""
    run("objcopy", "--only-keep-debug", program, "private/names")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=private/names", program, "stripped")


@as_each_user
@pytest.mark.parametrize("way", ["link", "mode"])
def test_a_debug_link(compiled, user, way):
    split_off_names(compiled("known_path.c"))
    if way == "link":
        os.symlink("private/names", "names")
    else:
        os.rename("private/names", "names")
        os.chmod("names", 0o600)
    rootward("record", "--user", user, "--", "./stripped", 5, 0.1)
    assert has_name("enter_0") == (user == "root")


def test_a_debug_file_that_the_process_may_read_is_used(compiled):
    split_off_names(compiled("known_path.c"))
    os.rename("private/names", "names")
    os.chown("names", 0, 4242)
    os.chmod("names", 0o640)
    rootward("record", "--", "setpriv", "--reuid=65534", "--regid=65534", "--groups=4242",
             "./stripped", 5, 0.1)
    assert has_name("enter_0")


def test_root_without_its_capabilities(compiled):
    split_off_names(compiled("known_path.c"))
    os.symlink("private/names", "names")
    os.chown("private", 4242, 4242)
    rootward("record", "--", "setpriv", "--bounding-set=-all", "./stripped", 5, 0.1)
    assert not has_name("enter_0")


@pytest.mark.parametrize("inside", [False, True])
def test_a_link_does_not_lead_out_of_a_container(compiled, inside):
    split_off_names(compiled("known_path.c", "-static"))
    os.chmod("private", 0o755)
    os.mkdir("jail")
    os.rename("stripped", "jail/stripped")
    names = Path("private/names").resolve()
    os.symlink(names, "jail/names")
    if inside:
        shutil.copytree("private", f"jail{names.parent}")
    rootward("record", "--", "/usr/sbin/chroot", "--userspec=65534:65534", "jail", "/stripped", 5, 0.1)
    assert has_name("enter_0") == inside


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_binary_that_is_swapped_before_the_recorder_gets_to_it(compiled, is_swapped):
    shutil.copy(compiled("known_path.c"), "private/program")
    shutil.copy(compiled("known_path.c"), "program")
    swap = "ln -sf private/program program" if is_swapped else "true"
    script = f"sleep 0.2; kill -STOP $PPID; setpriv --reuid=65534 ./program 5 0.1; {swap}; kill -CONT $PPID"
    rootward("record", "--", "sh", "-c", script)
    assert has_name("enter_0") != is_swapped


@as_each_user
def test_a_jit_map(compiled, user):
    script = 'umask 77; echo "10000000 80 planted" >/tmp/perf-$$.map; echo $$ >pid;' \
             f' exec setpriv --reuid={user} {compiled("unannounced_jit.c")}'
    try:
        rootward("record", "--", "sh", "-c", script)
    finally:
        os.unlink(f"/tmp/perf-{Path('pid').read_text().strip()}.map")
    assert has_name("planted") == (user == "root")


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_jit_map_of_a_process_that_goes_on_to_be_set_user_id(compiled, mode):
    shutil.copy("/bin/cat", "as_root")
    os.chmod("as_root", 0o4755)
    script = f"echo; echo $$; read go; exec {compiled('unannounced_jit.c')} ./as_root"
    with running(ROOTWARD, "record", "--user", "nobody", "--", "sh", "-c", script,
                 stdin=subprocess.PIPE, bufsize=0) as recorder:
        pid = int(recorder.stdout.readline())
        planted = Path(f"/tmp/perf-{pid}.map")
        try:
            planted.write_text("10000000 80 planted\n")
            planted.chmod(mode)
            recorder.send_signal(signal.SIGSTOP)
            recorder.stdin.write(b"go\nechoed\n")
            assert recorder.stdout.readline() == b"echoed\n"
            assert "\nUid:\t65534\t0\t" in Path(f"/proc/{pid}/status").read_text()
            recorder.send_signal(signal.SIGCONT)
            await_samples("rootward.data")
            recorder.stdin.close()
            assert recorder.wait(60) == 0
        finally:
            planted.unlink(missing_ok=True)
    assert has_name("planted") == (mode == 0o644)


@as_each_user
def test_split_debug_information(user):
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-c", PROGRAMS / "inlined_loop.c", "-o", "private/loop.o")
    run("gcc", "private/loop.o", "-o", "loop")
    rootward("record", "--user", user, "--", "./loop")
    stacks = folded("rootward.data", "--annotate")
    in_main = [stack[stack.index("main"):] for stack in stacks if "main" in stack]
    assert in_main and any(frame.endswith("_[i]") for stack in in_main for frame in stack) == (user == "root")


@as_each_user
def test_a_fifo_or_a_device_is_not_opened(compiled, user):
    split_off_names(compiled("known_path.c"))
    os.mkfifo("names", 0o666)
    os.mkdir(".debug")
    os.symlink("/dev/zero", ".debug/names")
    done = rootward("record", "--user", user, "--", "./stripped", 5, 0.1, timeout=60)
    assert "have no symbols" in done.stderr


@as_each_user
def test_the_names_of_functions_to_probe(compiled, user):
    split_off_names(compiled("overload.c"))
    os.symlink("private/names", "names")
    with running("setpriv", f"--reuid={user}", "./stripped", "steady", stdin=subprocess.PIPE) as target:
        done = rootward("trace", "-e", "uprobe:stripped:spin*", "-p", target.pid, "--for", "0.5s",
                        status=None)
    assert ("uprobe:stripped:spin" in done.stdout) == (user == "root")
    assert ("has no function" in done.stderr) == (user == "nobody")


def test_a_forged_binary_does_not_name_the_frames_of_the_real_one(compiled):
    shutil.copy(compiled("known_path.c"), "program")
    run("objcopy", "--redefine-sym", "enter_0=forged", "program", "forgery")
    forge = "mount --bind forgery program; ./program 5 0.1"
    rootward("record", "--", "sh", "-c", f"unshare --mount sh -c '{forge}'; ./program 6 0.1")
    stacks = [stack for stack in folded("rootward.data") if "spin" in stack]
    depths = {("forged" in stack, stack.count("left") + stack.count("right")) for stack in stacks}
    assert depths == {(True, 5), (False, 6)}


def test_a_process_with_fewer_rights_does_not_cost_a_later_one_its_names(compiled):
    split_off_names(compiled("known_path.c"))
    os.symlink("private/names", "names")
    rootward("record", "--", "sh", "-c", "setpriv --reuid=65534 ./stripped 5 0.05; ./stripped 5 1")
    assert has_name("enter_0")


def test_a_program_whose_first_mapping_is_cut_short_keeps_its_rights(compiled):
    split_off_names(compiled("known_path.c", "-pie", "-Wl,-z,noseparate-code"))
    os.rename("stripped", "private/stripped")
    rootward("record", "--", "private/stripped", 5, 0.1)
    assert has_name("enter_0")

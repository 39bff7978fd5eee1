"""OCaml programs, against stacks known by construction and Printexc.get_callstack."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PROGRAMS, conda, folded, info, needs_root, run, weight, whole_share
from processes import eventually
from test_go import has
from test_ptrace import DATA, confined, in_open_folder  # noqa: F401

KNOWN = ("deep", "handlers", "map", "callbacks", "c", "noalloc", "domain")
BUSY = ("allocate", "catch", "switch", "grow")


def ocaml5_environment():
    """What activating the conda environment would set, but with Debian's C compiler."""
    folder = conda("ocaml5")
    return {"PATH": f"{folder}:/usr/bin", "OCAMLLIB": str(folder.parent / "lib" / "ocaml"),
            "CONDA_OCAML_MKEXE": "cc -Wl,-E"}


def build_ocaml(folder):
    for name in ("stacks.ml", "stubs.c"):
        shutil.copy(PROGRAMS / "ocaml" / name, folder)
    run("ocamlopt", "-g", "-I", "+unix", "-I", "+threads", "unix.cmxa", "threads.cmxa", "stubs.c",
        "stacks.ml", "-o", "stacks", cwd=folder, env=ocaml5_environment())
    return Path(folder) / "stacks"


@pytest.fixture(scope="session")
def ocaml_program():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield build_ocaml(folder)


def stacks_of(path, *arguments):
    """Functions that share a name, as anonymous ones do, are not told apart."""
    return {tuple(re.sub(r"#\d+$", "", name) for name in stack): count
            for stack, count in folded(path, *arguments).items()}


def own(stack):
    """The functions of stacks.ml that have names."""
    names = (name.removeprefix("Stacks.") for name in stack if name.startswith("Stacks."))
    return tuple(name for name in names if re.fullmatch(r"\w+", name) and name not in ("fun", "entry"))


def assert_known_stacks_are_whole(path, printed):
    stacks = stacks_of(path)
    deep = ("run",) + ("recurse",) * 1500
    callbacks = ("run", *("nest",) * 3, "call_back", *("nest",) * 4, "call_back", "call_back", "spin")
    backtraces = {own(reversed(line.split(";"))) + ("spin",) for line in printed.splitlines()}
    assert {stack.count("recurse") for stack in backtraces} == {0, 1500}
    assert {stack.count("nest") for stack in backtraces} == {0, 201}
    in_domain = deep[1:] + ("nest",) * 4 + ("spin",)
    spinning = [stack for stack in stacks if stack[-1] == "Stacks.spin"]
    assert {own(stack) for stack in spinning} == backtraces | {callbacks, in_domain}
    assert any(has(stack, "Stacks.run", "List.map", "Stacks.bottom") for stack in spinning)
    assert all(stack.count("through_c") == stack.count("Stacks.call_back") for stack in spinning)

    in_c = [stack for stack in stacks if stack[-1].startswith("c_work")]
    nested = deep + ("nest",) * 4
    assert {own(stack) for stack in in_c} == {(*nested, "in_c"), (*nested, "in_c_noalloc")}
    assert not any(stack[1].startswith("[") for stack in spinning + in_c)


def assert_busy_stacks_are_right(path):
    stacks = stacks_of(path)
    outer = ("run",) + ("recurse",) * 20
    possible = {outer + inner[:length] for length in range(5) for inner in (
        ("allocate",), ("catch", "recurse", "recurse", "throw"), ("switch", "nest", "nest", "ask"),
        ("grow",))}
    whole = [stack for stack in stacks if not stack[1].startswith("[") and "caml_program" in stack]
    growing = [stack for stack in whole if "Stacks.climb" in stack]
    assert {own(stack)[:22] + tuple(set(own(stack)[22:])) for stack in growing} == {(*outer, "grow", "climb")}
    assert any("caml_try_realloc_stack" in stack for stack in growing)
    whole = [stack for stack in whole if "Stacks.climb" not in stack]
    assert {own(stack) for stack in whole if len(own(stack)) > 20} <= possible
    assert all(own(stack) == outer[:len(own(stack))] for stack in whole if len(own(stack)) <= 20)
    assert weight(stacks, lambda stack: has(stack, "_start", "Stacks.allocate", "caml_call_gc")) > 0
    assert whole_share(info(path)) > 0.97


@needs_root
def test_stacks_are_whole_through_handlers_and_callbacks(ocaml_program, record):
    path = record("--copy-share", 100, "--", "sh", "-c", '"$@" 2>printed', "sh", ocaml_program, *KNOWN)
    assert_known_stacks_are_whole(path, Path("printed").read_text())


@needs_root
def test_collections_exceptions_and_switches(ocaml_program, record):
    assert_busy_stacks_are_right(record("-F", 5000, "--", ocaml_program, *BUSY))


@pytest.mark.slow
def test_through_ptrace(ocaml_program, confined):  # noqa: F811
    """On a busy machine, an ordinary user's recorder may get no CPU for as long as one stack lasts."""
    record = [*confined(), "record", "--copy-share", 100, "--", ocaml_program]
    printed = run(*record, *(5 * KNOWN)).stderr
    assert_known_stacks_are_whole(DATA, "\n".join(line for line in printed.splitlines() if "Stacks." in line))
    run(*record, *(3 * BUSY))
    assert_busy_stacks_are_right(DATA)


@needs_root
def test_a_thread_that_has_let_go_of_its_domain(ocaml_program, record):
    stacks = stacks_of(record("--off-cpu", "--", ocaml_program, "sleep", "thread"), "--event", "off-cpu")
    asleep = [stack for stack in stacks if has(stack, "c_sleep", "nanosleep")]
    assert not any(stack[1].startswith("[") for stack in asleep)
    assert {own(stack) for stack in asleep} == {
        ("run", *("recurse",) * 1500, *("nest",) * 4, "call_back", "asleep"),
        (*("recurse",) * 1500, "asleep")}


@needs_root
@pytest.mark.parametrize("sampler", ["auto", "ptrace"])
def test_fibers_that_are_linked_in_circles_do_no_harm(ocaml_program, record, sampler):
    stacks = stacks_of(record("--call-graph", sampler, "-F", 999, "--", ocaml_program, "damage", timeout=60))
    damaged = [stack for stack in stacks if "c_damage" in stack]
    assert any(stack[1].startswith("[truncated") for stack in damaged)
    assert max(map(len, damaged)) < 100


@needs_root
def test_attaching_to_a_stripped_program(ocaml_program, record):
    run("strip", ocaml_program, "-o", "stripped")
    # Its backtraces would soon fill a pipe, and stop it.
    with (open("printed", "w") as printed,
          subprocess.Popen(["./stripped", *["deep"] * 1000], stderr=printed) as child):
        try:
            eventually(Path("printed").read_text)
            stacks = stacks_of(record("-p", child.pid, "--for", "300ms"))
        finally:
            child.kill()
    spinning = [stack for stack in stacks if stack[-1] == "Stacks.spin"]
    assert {(stack[1], stack.count("Stacks.recurse")) for stack in spinning} == {("_start", 1500)}


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("major", [5, 4])
def test_the_compiler_itself(record, major):
    environment = ocaml5_environment() if major == 5 else {"PATH": "/usr/bin"}
    if not shutil.which("ocamlopt.opt", path=environment["PATH"]):
        pytest.skip("Debian's OCaml is missing")
    library = run("ocamlopt.opt", "-where", env=environment).stdout.strip()
    shutil.copy(f"{library}/camlinternalFormat.ml", "formats.ml")
    path = record("-F", 3000, "--", "ocamlopt.opt", "-w", "-a", "-c", "formats.ml", env=environment)
    stacks = {stack: count for stack, count in folded(path).items() if stack[0] == "ocamlopt.opt"}
    assert weight(stacks, lambda stack: stack[1].startswith("[truncated")) < 0.01 * weight(stacks)
    assert any(has(stack, "_start", "caml_program", "Optmaindriver.main", "Compenv.process_action")
               for stack in stacks)


@needs_root
def test_bytecode_is_marked_as_not_read(record):
    Path("spin.ml").write_text("let () = for _ = 1 to 30_000_000 do () done")
    stacks = folded(record("--", "ocaml", "spin.ml", env=ocaml5_environment()))
    assert any("[OCaml bytecode: frames not read]" in stack for stack in stacks)

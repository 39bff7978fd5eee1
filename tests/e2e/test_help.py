"""--help, --version, the man pages and the shells' completions."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, ROOT, rootward, run


def needs(*programs):
    missing = [name for name in programs if not (shutil.which(name) or Path(name).is_file())]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} must be installed")


@pytest.fixture(scope="module")
def helps():
    """Each command's help."""
    listed = rootward("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in listed.splitlines()]
    assert {"record", "flame", "report", "info", "export", "diff", "merge", "trace", "calls"} < set(names)
    return {name: rootward(name, "--help").stdout for name in names}


def options_in(text):
    return {name for names in re.findall(r"^  (-[-\w,]+)", text, re.M) for name in names.split(",")}


def examples_in(text):
    """The lines from "Examples:" to the end."""
    assert "\nExamples:\n" in text
    return [line.strip() for line in text.rpartition("\nExamples:\n")[2].strip().splitlines()]


def test_every_help_ends_with_examples_that_use_only_its_options(helps):
    assert all(line.startswith("rootward ") for line in examples_in(rootward("--help").stdout))
    for name, text in helps.items():
        assert rootward("help", name).stdout == text
        for example in examples_in(text):
            words = shlex.split(example.removeprefix("sudo "))
            assert words[:2] == ["rootward", name]
            own = words[:words.index("--")] if "--" in words else words
            assert {word for word in own if re.match(r"--?[a-zA-Z]", word)} <= options_in(text), example


def test_the_version_is_the_projects():
    version = re.search(r"project\(rootward VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert rootward("--version").stdout == f"rootward {version}\n"


@needs("man")
def test_man_pages_render_cleanly_with_every_option_and_example(helps):
    def rendered(page):
        wide = {**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"}
        done = run("man", "--warnings=w", "-l", page, env=wide)
        assert done.stderr == ""
        return done.stdout

    rootward("--write-man-pages", ".")
    first = rendered("rootward.1")
    for name, text in helps.items():
        assert f"rootward-{name}(1)" in first
        page = rendered(f"rootward-{name}.1")
        terms = re.findall(r"^ {7}(-[-\w]+(?:, -[-\w]+)*)", page, re.M)
        assert {option for term in terms for option in term.split(", ")} == options_in(text)
        assert all(example in page for example in examples_in(text))


BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
SHELLS = [
    pytest.param(["bash", "--norc"], f". {BASH_COMPLETION}; . ./.script/_rootward",
                 id="bash", marks=needs(BASH_COMPLETION)),
    pytest.param(["zsh", "-f"], "bindkey -e; fpath=($PWD/.script $fpath); autoload compinit; compinit -uD",
                 id="zsh", marks=needs("zsh")),
    pytest.param(["fish", "--no-config"],
                 "fish_default_key_bindings; set fish_autosuggestion_enabled 0; source .script/_rootward",
                 id="fish", marks=needs("fish")),
]


def after_tab(shell, setup, lines):
    """Types each line and a tab at a real shell's prompt, and gives the lines as it completed them."""
    master, terminal = pty.openpty()
    environment = {"PATH": f"{BUILD}:/usr/bin:/bin", "HOME": os.path.abspath(".script"), "TERM": "xterm"}
    process = subprocess.Popen(["setsid", "--ctty", *shell, "-i"], stdin=terminal, stdout=terminal,
                               stderr=terminal, env=environment)
    os.close(terminal)
    log = Path(".script/typed")
    log.touch()
    screen = b""
    try:
        # Ctrl-A and Ctrl-E go to the line's start and end.
        for number, keys in enumerate([f"{setup}; echo", *(f"{line}\t\x01echo \x05" for line in lines)]):
            os.write(master, f"{keys} >> {log}\r".encode())
            deadline = time.monotonic() + 120
            while log.read_text().count("\n") <= number:
                assert time.monotonic() < deadline, screen[-2000:]
                if select.select([master], [], [], 0.01)[0]:
                    screen += os.read(master, 1 << 16)
    finally:
        process.kill()
        process.wait()
        os.close(master)
    return [line.rstrip("/") for line in log.read_text().splitlines()[1:]]


@pytest.fixture
def sleeper(tmp_path):
    """The name of a running process, which starts like no other."""
    name = f"z{os.getpid()}-nap"
    (tmp_path / name).symlink_to(shutil.which("sleep"))
    with subprocess.Popen([tmp_path / name, "600"]) as process:
        yield name
        process.kill()


@pytest.mark.parametrize("shell, setup", SHELLS)
def test_a_tab_completes(shell, setup, sleeper):
    Path(".script").mkdir()
    Path(".script/_rootward").write_text(rootward("completion", shell[0]).stdout)
    Path("my run.data").touch()
    Path("sysfile").touch()
    Path("sysroot").mkdir()
    # What is typed, and what a tab adds.
    cases = [
        ("reco", "rd"),
        ("help expo", "rt"),
        ("--vers", "ion"),
        ("record --off", "-cpu"),
        ("record --no-inh", "erit"),
        ("record --debugi", "nfod"),
        ("report --whe", "re"),
        (f"record -p {sleeper[:-2]}", "ap"),
        (f"trace -p 1,{sleeper[:-2]}", "ap"),
        ("report --off", ""),
        ("export --format spe", "edscope"),
        ("export --format=spe", "edscope"),
        ("export --format sysf", ""),
        ("diff -s to", "tal"),
        ("report --sort comm,mod", "ule"),
        ("record --call-graph dw", "arf"),
        ("completion z", "sh"),
        ("report my", " run.data"),
        ("diff sysfile my", " run.data"),
        ("flame -o sysf", "ile"),
        ("flame --title sysf", ""),
        ("report --symfs sy", "sroot"),
        ("record --user roo", "t"),
        ("record -e page-fa", "ults"),
        ("record -e page-faults,cpu-cl", "ock"),
        ("record -- sha256su", "m"),
        ("record -F 99 sha256su", "m"),
        ("flame sha256su", ""),
        ("flame -F 99 -- cat sysf", "ile"),
        ("record --for=1s -e a:b -- rootward export --format fol", "ded"),
        ("trace -g rootward doctor --max", "-stack"),
    ]
    completed = after_tab(shell, setup, [f"rootward {typed}" for typed, _ in cases])
    assert [line.rstrip("=") for line in completed] == [f"rootward {typed}{added}" for typed, added in cases]


def test_an_unknown_shell_is_wrong_usage():
    assert "bash, zsh or fish" in rootward("completion", "csh", status=2).stderr

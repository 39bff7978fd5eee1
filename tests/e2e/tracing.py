"""Running `rootward trace`, and reading its lines."""

import contextlib
import json
import re
import subprocess
from dataclasses import dataclass, field

from harness import ROOTWARD, rootward

LINE = re.compile(r" *(\d+\.\d{3}) +(?:\((\d+\.\d{3}) ms\) )?(\S+)/(\d+) (.*)")
START = ("_start", "__libc_start_main", "__libc_start_call_main", "main")


@dataclass
class Line:
    time: float
    milliseconds: str | None
    comm: str
    text: str
    frames: list = field(default_factory=list)  # Leaf first.


def parse_lines(output):
    lines = []
    for text in output.splitlines():
        if found := LINE.fullmatch(text):
            lines.append(Line(float(found[1]), found[2], found[3], found[5]))
        elif text.startswith(" " * 20):
            lines[-1].frames.append(text.strip())
    return lines


def parse_objects(output):
    return [json.loads(line) for line in output.splitlines()]


def traced_lines(*arguments):
    return parse_lines(rootward("trace", *arguments).stdout)


def traced_objects(*arguments):
    return parse_objects(rootward("trace", "--json", *arguments).stdout)


def summary(*arguments):
    return {row["event"]: row for row in traced_objects("--summary", *arguments)}


def functions(hit):
    """The physical frames of a hit in JSON, outermost first."""
    return tuple(frame["function"] for frame in reversed(hit["stack"]) if "inlined" not in frame)


@contextlib.contextmanager
def started(*command, **options):
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen([str(word) for word in command], text=True, **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def server(program, count=1):
    """A process that makes `count` calls of leaf and of getppid once it gets a line."""
    with started(program, "serve", count) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


@contextlib.contextmanager
def attached(subcommand, *arguments):
    """Rootward, once it watches. The command that it launches tells that, and ends when its input does."""
    command = ["sh", "-c", "echo watching >&2; read _; true"]
    with started(ROOTWARD, subcommand, *arguments, "--", *command) as process:
        assert process.stderr.readline() == "watching\n"
        yield process

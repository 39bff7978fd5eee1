"""Large recordings by perf, made on first use and kept in measure.WORK."""

import fcntl
import math
import os
import shlex
import signal
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

import toolbox
import workloads
from measure import ROOTWARD, WORK, info, measure

FOLDER = WORK / "large"
CHAINS = 304_000
RECORDED_SAMPLES = 10_000_000

GO_PROGRAM = """package main

import ("encoding/json"; "go/parser"; "go/token"; "os"; "runtime"; "strings")

func main() {
    nested := []byte(strings.Repeat(`{"a":[`, 200) + "0" + strings.Repeat("]}", 200))
    source, _ := os.ReadFile(runtime.GOROOT() + "/src/net/http/server.go")
    for round := 0; round < 150; round++ {
        for repeat := 0; repeat < 20; repeat++ {
            var value any
            json.Unmarshal(nested, &value)
            json.Marshal(value)
        }
        parser.ParseFile(token.NewFileSet(), "", source, 0)
    }
}
"""


def cached(name: str, make: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = FOLDER / f"{name}.part"
            partial.unlink(missing_ok=True)
            make(partial)
            partial.rename(path)
    return path


def record(path: Path, options: str, command: list[str]) -> None:
    done = subprocess.run(["perf", "record", "-q", *options.split(), "-o", path, "--", *command],
                          cwd=WORK, stdout=subprocess.DEVNULL)
    # At its --max-size, perf ends the program with this signal, and then itself.
    if done.returncode != -signal.SIGTERM:
        done.check_returncode()


def frame_pointers() -> Path:
    """gofmt, a Go program and the TypeScript compiler at the rate that gives about CHAINS samples."""

    def make(path: Path) -> None:
        go = toolbox.conda("go")
        typescript = toolbox.npm("typescript@5.4") / "lib"
        (FOLDER / "nested.go").write_text(GO_PROGRAM)
        (FOLDER / "title.ts").write_text("export const length: number = document.title.length;\n")
        settings = {**os.environ, "GOCACHE": str(FOLDER / "gocache"), "GOTOOLCHAIN": "local"}
        subprocess.run([go / "go", "build", "nested.go"], cwd=FOLDER, env=settings, check=True)
        sources = Path(subprocess.check_output([go / "go", "env", "GOROOT"], text=True).strip()) / "src"
        commands: list[list[str | Path]] = [
            [go / "gofmt", "-l", sources / "encoding", sources / "crypto", sources / "net"],
            ["./nested"],
            ["node", "--perf-basic-prof", "--no-logfile-per-isolate", typescript / "tsc.js", "--noEmit",
             "--lib", "es2020,dom", "title.ts", typescript / "typescript.d.ts"]]
        script = "; ".join(shlex.join(map(str, command)) for command in commands)
        command = ["sh", "-c", f"cd {FOLDER.name}; {script}; true"]
        record(path, "-F 20000 -g", command)
        rate = 20000 * CHAINS // info(path)["samples"]
        path.unlink()
        record(path, f"-F {rate} -g", command)

    return cached("frame-pointers.data", make)


def stack_dumps() -> Path:
    """clang at 4 kHz: some 17,000 stack dumps of 64 KiB."""
    options = "-F 4000 --call-graph dwarf,65528 --max-size 1100M"
    return cached("stack-dumps.data", lambda path: record(path, options, workloads.command("clang")))


def script_text() -> Path:
    """What perf script prints for frame_pointers()."""

    def make(path: Path) -> None:
        with open(path, "wb") as out:
            subprocess.run(["perf", "script", "--no-inline", "-i", frame_pointers()], stdout=out, check=True)

    return cached("frame-pointers.txt", make)


def long_recording() -> Path:
    """One of our own: frame_pointers(), merged with itself until it has RECORDED_SAMPLES."""

    def make(path: Path) -> None:
        once = cached("once.rootward", lambda out: measure([ROOTWARD, "merge", frame_pointers(), "-o", out]))
        copies = math.ceil(RECORDED_SAMPLES / info(once)["samples"])
        measure([ROOTWARD, "merge", *[once] * copies, "-o", path])

    return cached("long.rootward", make)


def repeated(source: Path, times: int) -> Path:
    """A perf.data file with the records of `source`, so many times over."""

    def make(path: Path) -> None:
        with open(source, "rb") as original, open(path, "wb") as out:
            header = bytearray(original.read(104))
            start, size = struct.unpack_from("=QQ", header, 40)
            struct.pack_into("=Q", header, 48, size * times)
            out.write(header + original.read(start - len(header)))
            out.flush()
            for _ in range(times):
                copied = 0
                while copied < size:
                    copied += os.sendfile(out.fileno(), original.fileno(), start + copied, size - copied)
            original.seek(start + size)
            features = bytearray(original.read())
            for entry in range(int.from_bytes(header[72:], "little").bit_count()):
                offset, = struct.unpack_from("=Q", features, entry * 16)
                struct.pack_into("=Q", features, entry * 16, offset + size * (times - 1))
            out.write(features)

    return cached(f"{source.stem}-x{times}.data", make)

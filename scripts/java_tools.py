"""The JDKs that tests and benchmarks use, and real code for javac to compile."""

import platform
import subprocess
import zipfile
from pathlib import Path

import toolbox

VERSIONS = (17, 21, 25)


def java_home(version: int) -> Path:
    if version != 17:
        return (toolbox.conda(f"jdk{version}") / "javac").resolve().parents[1]
    for compiler in Path("/usr/lib/jvm").glob("java-17-openjdk-*/bin/javac"):
        return compiler.parents[1]
    raise toolbox.Unavailable("openjdk-17-jdk-headless is not installed")


def async_profiler() -> Path:
    """The library of async-profiler, a peer, from its makers' jar."""

    def unpack(folder: Path) -> None:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
        subprocess.run(["mvn", "-q", "-B", goal, "-Dartifact=tools.profiler:async-profiler:4.6",
                        f"-DoutputDirectory={folder}"], check=True)
        with zipfile.ZipFile(next(folder.glob("*.jar"))) as jar:
            jar.extractall(folder)

    processor = "arm64" if platform.machine() == "aarch64" else "x64"
    return toolbox.cached("async-profiler", unpack) / f"linux-{processor}" / "libasyncProfiler.so"


def javac_command(version: int, classes: str, output: Path) -> list[str | Path]:
    """Compiles the classes that match a pattern in Apache BCEL, as a JDK's sources have it."""
    source = 21 if version >= 17 else version
    library = ("java.xml/" if version > 8 else "") + "com/sun/org/apache/bcel/internal"

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(java_home(source) / ("lib/src.zip" if version > 8 else "src.zip")) as sources:
            sources.extractall(folder, [name for name in sources.namelist() if name.startswith(library)])

    folder = toolbox.cached(f"java{source}-sources", unpack)
    sources = ["--patch-module", f"java.xml={folder}/java.xml"] if version > 8 else ["-XDignore.symbol.file"]
    return [java_home(version) / "bin" / "javac", "-nowarn", "-implicit:none", *sources,
            "-d", output, *sorted((folder / library).glob(f"{classes}.java"))]

"""Programs that tests and benchmarks need and Debian 12 lacks, installed on first use."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rootward"

CONDA_PACKAGES = {
    "go": "go-nocgo",
    **{f"go1.{minor}": f"go-nocgo=1.{minor}" for minor in range(20, 26)},
    **{f"jdk{version}": f"openjdk={version}" for version in (8, 9, 10, 11, *range(20, 26))},
    **{f"node{version}": f"nodejs={version}" for version in range(18, 27, 2)},
    "ocaml5": "ocaml=5",
    "py-spy": "py-spy",
    **{f"python3.{minor}": f"python=3.{minor}" for minor in (8, 9, 10, 12, 13, 14, 15)},
    **{f"python3.{minor}t": f"python-freethreading=3.{minor}" for minor in (13, 14)},
    "rust": "rust",
    "samply": "samply",
}

RATTLER = "py-rattler==0.30.0"
FETCH_MICROMAMBA = """
import asyncio, sys, rattler

async def fetch():
    packages = await rattler.solve(["conda-forge"], ["micromamba"],
                                   virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, sys.argv[1], show_progress=False)

asyncio.run(fetch())
"""


class Unavailable(Exception):
    """A tool cannot be installed here; the message says why."""


def cached(name: str, install: Callable[[Path], object]) -> Path:
    """A folder in the user's cache, which `install` fills once."""
    folder = CACHE / "tools" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                install(folder)
            except (OSError, subprocess.CalledProcessError) as error:
                raise Unavailable(f"cannot install {name}: {error}") from error
            (folder / ".installed").touch()
    return folder


def install_micromamba(folder: Path) -> None:
    """Debian has no conda client. The conda project's library is on PyPI, and can fetch one."""
    library = folder / "library"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", library, RATTLER], check=True)
    subprocess.run([sys.executable, "-c", FETCH_MICROMAMBA, folder / "prefix"], check=True,
                   env={**os.environ, "PYTHONPATH": str(library)})
    shutil.rmtree(library)


def conda_client() -> Path:
    if found := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        return Path(found)
    try:
        return cached("micromamba", install_micromamba) / "prefix" / "bin" / "micromamba"
    except Unavailable as error:
        raise Unavailable(f"{error}. Put micromamba, mamba or conda on the PATH") from error


def create_conda_environment(name: str, folder: Path, *options: str) -> None:
    client = conda_client()
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([client, "create", "-qy", "-p", folder, *channel, *options, CONDA_PACKAGES[name]],
                   check=True)


def conda(name: str) -> Path:
    """The bin folder of one of CONDA_PACKAGES, from conda-forge."""
    return cached(name, lambda folder: create_conda_environment(name, folder)) / "bin"


def conda_arm64(name: str) -> Path:
    """A root folder that has the same for aarch64, in opt/NAME."""
    platform = ("--platform", "linux-aarch64")
    return cached(f"arm64-{name}",
                  lambda root: create_conda_environment(name, root / "opt" / name, *platform))


def pypi(packages: str, version: str = "3.11") -> Path:
    """A folder for PYTHONPATH with the packages, between spaces, for a CPython such as "3.14t"."""
    abi = "cp" + version.replace(".", "")
    command = [sys.executable, "-m", "pip", "install", "-q", "--only-binary", ":all:", "--abi", abi,
               "--python-version", version.rstrip("t"), *packages.split(), "--target"]
    return cached("-".join([*packages.split(), abi]),
                  lambda folder: subprocess.run([*command, folder], check=True))


def npm(package: str) -> Path:
    """The installed folder of an npm package, given as NAME@VERSION."""
    command = ["npm", "install", "--silent", "--ignore-scripts", package, "--prefix"]
    folder = cached(package.replace("/", "+"), lambda into: subprocess.run([*command, into], check=True))
    return folder / "node_modules" / package.rpartition("@")[0]

"""Debian's arm64 packages, unpacked into the user's cache on any Debian host. Nothing is installed.

Run as a program, it prints the folder that holds the packages named by its arguments.
"""

import fcntl
import functools
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import toolbox

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# A root's list of its packages, with the name and version of the source of each.
INDEX = ".packages"
INDEX_FORMAT = "${Package} ${source:Package} ${source:Version}\n"
# Of the documents only the copyright files are wanted, for the notices of the single file.
UNUSED = ("doc/*.gz", "doc/*/*/*", "info", "lintian", "locale", "man")


def apt_options(state: Path) -> list[str]:
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",  # The user _apt could not write below root's home.
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        "Dir::Cache": state / "cache",
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::State": state,
        "Dir::State::status": state / "status",
    }
    return [f"-o{name}={value}" for name, value in settings.items()]


def host_sources(suite: str | None) -> str:
    """The host's own Debian mirrors; for another release, the first of them."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)",
             "Identifier: Packages", "Component: main"]
    found = sorted({tuple(line.split()) for line in subprocess.check_output(query, text=True).splitlines()},
                   key=lambda source: source[1])
    ours = [(mirror, name) for mirror, name in found if re.search(r"/debian(-security)?/?$", mirror)]
    if not ours:
        raise toolbox.Unavailable("arm64 packages come from Debian, and apt's sources name no mirror of it")
    if suite:
        ours = [(ours[0][0], suite)]
    return "".join(f"deb [signed-by={KEYRING}] {mirror} {name} main\n" for mirror, name in ours)


@functools.cache
def apt_state(suite: str | None) -> Path:
    """Package lists of our own, brought up to date once in a process."""
    state = toolbox.CACHE / "apt-arm64" / (suite or "host")
    for name in ("cache/archives/partial", "empty", "lists/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    with open(state / "in-use", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (state / "status").touch()
        (state / "sources.list").write_text(host_sources(suite))
        subprocess.run(["apt-get", *apt_options(state), "update", "-qq"], check=True, stdout=sys.stderr)
    return state


def keep_links_inside(root: Path) -> None:
    for folder, folders, files in os.walk(root):
        for link in (Path(folder, name) for name in folders + files):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), folder))


def extract(archive: Path, root: Path, *tar_arguments: str) -> None:
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as reader:
        subprocess.run(["tar", "x", "--no-same-owner", "--keep-directory-symlink", "-C", root,
                        *tar_arguments], stdin=reader.stdout, check=True)


def unpacked(*packages: str, suite: str | None = None) -> Path:
    """A root folder with the packages and all that they depend on. Their scripts are not run."""

    def install(root: Path) -> None:
        root.mkdir()
        with tempfile.TemporaryDirectory(dir=root.parent) as archives:
            Path(archives, "partial").mkdir()
            subprocess.run(["apt-get", *apt_options(apt_state(suite)), f"-oDir::Cache::archives={archives}",
                            "install", "-qqy", "--download-only", *packages], check=True, stdout=sys.stderr)
            for archive in sorted(Path(archives).glob("*.deb")):
                extract(archive, root, *(f"--exclude=./usr/share/{name}" for name in UNUSED))
                with open(root / INDEX, "a") as index:
                    subprocess.run(["dpkg-deb", "--show", f"--showformat={INDEX_FORMAT}", archive],
                                   stdout=index, check=True)
        keep_links_inside(root)

    digest = hashlib.sha256(repr((sorted(packages), suite)).encode()).hexdigest()[:8]
    return toolbox.cached(f"arm64-{packages[0]}-{digest}", install)


def kernel(metapackage: str, suite: str | None = None) -> Path:
    """The image of the kernel that a package such as linux-image-cloud-arm64 stands for."""

    def install(folder: Path) -> None:
        folder.mkdir()
        options = apt_options(apt_state(suite))
        needs = subprocess.check_output(["apt-cache", *options, "depends", metapackage], text=True)
        subprocess.run(["apt-get", *options, "download", "-qq",
                        *re.findall(r"Depends: (linux-image\S+)", needs)], cwd=folder, check=True)
        for archive in folder.glob("*.deb"):
            extract(archive, folder, "--wildcards", "./boot/vmlinuz-*")
            archive.unlink()

    return next(toolbox.cached(metapackage, install).glob("boot/vmlinuz-*"))


def sysroot() -> Path:
    """The libraries of the `build` group in packages.txt, and those of the unit tests."""
    listed = re.findall(r"^build: (.*)", Path(__file__).with_name("packages.txt").read_text(), re.MULTILINE)
    libraries = {name for name in " ".join(listed).split() if name.endswith("-dev")} - {"libipt-dev"}
    return unpacked("libc6-dev", "busybox-static", "libgmock-dev", "librapidcheck-dev", "libbenchmark-dev",
                    *libraries)


if __name__ == "__main__":
    try:
        print(unpacked(*sys.argv[1:]) if sys.argv[1:] else sysroot())
    except toolbox.Unavailable as reason:
        sys.exit(str(reason))

"""Writes the single file's `notices` and `certificates`: single_file_texts.py VERSION SYSROOT FOLDER."""

import re
import subprocess
import sys
from pathlib import Path

from arm64_packages import INDEX, INDEX_FORMAT

ROOT = Path(__file__).resolve().parents[1]
LICENCES = Path("/usr/share/common-licenses")
# Not /etc/ssl, which also has the authorities that the build machine's owner added.
AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")
NOT_LINKED = {"linux-libc-dev"}


def sources_by_package(sysroot: Path) -> dict[str, str]:
    if (sysroot / INDEX).exists():
        index = (sysroot / INDEX).read_text()
    else:
        index = subprocess.check_output(["dpkg-query", "--show", f"--showformat={INDEX_FORMAT}"], text=True)
    return {package: f"{source} {version}" for package, source, version in map(str.split, index.splitlines())}


def notices_by_source(sysroot: Path) -> dict[str, str]:
    """Of the C library, the authorities, and each library on the `build` lines of packages.txt."""
    host, target = sources_by_package(Path("/")), sources_by_package(sysroot)
    groups = "build|build-amd64" if (sysroot / "usr/lib/x86_64-linux-gnu/libipt.so").exists() else "build"
    listed = re.findall(rf"^(?:{groups}): (.*)", (ROOT / "scripts/packages.txt").read_text(), re.MULTILINE)
    libraries = {name for name in " ".join(listed).split() if name.endswith("-dev")} - NOT_LINKED
    notices = {target[name]: sysroot / "usr/share/doc" / name / "copyright"
               for name in sorted(libraries | {"libc6-dev", "libzycore-dev"})}
    notices[host["ca-certificates"]] = Path("/usr/share/doc/ca-certificates/copyright")
    return {source: path.read_text(errors="replace") for source, path in sorted(notices.items())}


def all_notices(version: str, sysroot: Path) -> str:
    notices = notices_by_source(sysroot)
    opening = (ROOT / "packaging/single_file/notices.txt").read_text().format(
        version=version, licence=(ROOT / "LICENSE").read_text(),
        sources="".join(f"  {source}\n" for source in notices))
    cited = set(re.findall(r"common-licenses/([\w.-]*\w)", "".join(notices.values())))
    # Version 3 of the LGPL is a set of additions to the GPL.
    names = {(LICENCES / name).resolve().name for name in cited | {"GPL-2", "GPL-3", "LGPL-3", "MPL-2.0"}
             if (LICENCES / name).exists()}
    parts = notices | {name: (LICENCES / name).read_text() for name in sorted(names)}
    return opening + "".join(f"\n\n{title}\n{'=' * len(title)}\n\n{text}" for title, text in parts.items())


def certificates() -> str:
    return "".join(path.read_text() for path in sorted(AUTHORITIES.glob("*.crt")))


if __name__ == "__main__":
    folder = Path(sys.argv[3])
    (folder / "notices").write_text(all_notices(sys.argv[1], Path(sys.argv[2])))
    (folder / "certificates").write_text(certificates())

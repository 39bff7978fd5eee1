"""Roots of other Debian releases, made by mmdebstrap from the host's own mirror, in the user's cache.

Run as a program, it prints the folder of a working system: debian_root.py SUITE PACKAGE...
"""

import hashlib
import subprocess
import sys
from pathlib import Path

import arm64_packages
import toolbox


def make(suite: str, variant: str, packages: tuple[str, ...]) -> Path:
    def install(root: Path) -> None:
        subprocess.run(["mmdebstrap", "--quiet", "--mode=root", f"--variant={variant}",
                        f"--include={','.join(packages)}", suite, root, "-"],
                       input=arm64_packages.host_sources(suite), text=True, stdout=sys.stderr, check=True)

    digest = hashlib.sha256(repr((variant, sorted(packages))).encode()).hexdigest()[:8]
    return toolbox.cached(f"{suite}-{digest}", install)


def unpacked(suite: str, *packages: str) -> Path:
    """Only these packages and what they depend on. Their scripts are not run."""
    return make(suite, "extract", packages)


if __name__ == "__main__":
    try:
        print(make(sys.argv[1], "essential", tuple(sys.argv[2:])))
    except toolbox.Unavailable as reason:
        sys.exit(str(reason))

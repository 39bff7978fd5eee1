"""Makes the RPM package, the container image and the archive for relinking of a single file.

package_single_file.py BUILD ARCH NATIVE: BUILD holds the single file. NATIVE is the build for this machine,
which gives the manual and takes the results.
"""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import oci_image

SPEC = Path(__file__).resolve().parents[1] / "packaging/rootward.spec"


def write_rpm(build: Path, arch: str, native: Path, version: str) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        usr = Path(folder, "files/usr")
        subprocess.run(["cmake", "--install", native, "--prefix", Path(folder, "all")], check=True,
                       stdout=subprocess.DEVNULL)
        shutil.copytree(Path(folder, "all/share"), usr / "share")
        # Those notices are of the program that loads shared libraries.
        shutil.rmtree(usr / "share/doc/rootward/notices")
        (usr / "share/doc/rootward/copyright").unlink()
        for source, copy in [(f"rootward-{arch}", "bin/rootward"),
                             ("single-file/notices", "share/licenses/rootward/notices")]:
            (usr / copy).parent.mkdir(parents=True)
            shutil.copy(build / source, usr / copy)
        name = f"rootward-{version}-1.{arch}.rpm"
        macros = {"rootward_version": version, "rootward_files": usr.parent, "_topdir": folder,
                  "_dbpath": f"{folder}/database", "_rpmdir": native, "_rpmfilename": name}
        subprocess.run(["rpmbuild", "--quiet", "-bb", f"--target={arch}-linux", SPEC,
                        *(f"--define={macro} {value}" for macro, value in macros.items())], check=True)
    return native / name


def main(build: Path, arch: str, native: Path) -> None:
    version = subprocess.check_output([native / "rootward", "--version"], text=True).split()[-1]
    program = native / f"rootward-{arch}"
    image, objects = Path(f"{program}-image.tar"), Path(f"{program}-relink.tar.gz")
    oci_image.write(program, arch, version, image)
    objects.write_bytes(gzip.compress((build / "single-file/relink.tar").read_bytes(), 3, mtime=0))
    print(program, write_rpm(build, arch, native, version), image, objects, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]).resolve())

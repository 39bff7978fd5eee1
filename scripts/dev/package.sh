# shellcheck shell=bash disable=SC2154
# ./dev package [--native]: all that is handed to users, in build/. The Debian package's path goes to standard output.

# package_single_file FOLDER ARCH: the single file that FOLDER builds, and what is made of it.
package_single_file() {
  compile "$1" single_file
  [ "$1" = build ] || cp "$1/rootward-$2" build/
  $python -B scripts/package_single_file.py "$1" "$2" build >&2
}

package() {
  [ $# = 0 ] || [ "$*" = --native ] || usage
  install_packages build package
  configure_optimised
  if ! grep -qE '^ROOTWARD_ARCHIVES:BOOL=(ON|1)$' build/CMakeCache.txt; then
    echo "dev: packages are made on Debian 12. Here, install with CMake: see docs/install.md." >&2
    exit 1
  fi
  compile build installed_files
  rm -f build/rootward_*.deb build/rootward-*.rpm
  cpack --config build/CPackConfig.cmake -B build >&2
  package_single_file build "$(uname -m)"
  if [ $# = 0 ] && [ "$(uname -m)" != aarch64 ]; then
    configure_arm64 build-arm64
    package_single_file build-arm64 aarch64
  fi
  realpath build/rootward_*.deb
}

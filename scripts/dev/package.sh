# shellcheck shell=bash
# ./dev package: a Debian package in build/, whose path goes to standard output.

package() {
  [ $# = 0 ] || usage
  install_packages build package
  configure_optimised
  compile build installed_files
  rm -f build/rootward_*.deb
  cpack --config build/CPackConfig.cmake -B build >&2
  realpath build/rootward_*.deb
}

# shellcheck shell=bash disable=SC2154
# ./dev test --debian13 [COMPILER...]: plain CMake with Debian 13's compilers and libraries, in a root of its own.

test_debian13() {
  local folder compiler packages
  install_packages debian13
  [ $# -gt 0 ] || set -- g++ clang++
  mapfile -t packages < <(packages_for build)
  folder=$(as_root "$python" -B scripts/debian_root.py trixie "${packages[@]}")
  for compiler in "$@"; do
    # The mounts end with the command. The builds stay in the root, for the next run.
    # shellcheck disable=SC2016
    as_root unshare --mount sh -ec '
      mkdir -p "$1/src"
      mount --bind -o ro "$2" "$1/src"
      for name in dev proc sys; do mount --rbind "/$name" "$1/$name"; done
      exec chroot "$1" env -i PATH=/usr/bin sh /src/scripts/build_and_try.sh "$3" "$4"
    ' sh "$folder" "$root" "$compiler" "${JOBS:-$(nproc)}"
  done
}

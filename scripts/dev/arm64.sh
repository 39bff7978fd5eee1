# shellcheck shell=bash disable=SC2154
# The cross build for aarch64, and its tests under QEMU. ./dev sources this, and sets root and python.

# configure_arm64 FOLDER [-DNAME=VALUE...]
configure_arm64() {
  local sysroot
  install_packages build arm64 package
  sysroot=$($python scripts/arm64_packages.py)
  # CMake would keep the libraries that it found in an earlier sysroot.
  grep -qs "^CMAKE_SYSROOT:.*=$sysroot$" "$root/$1/CMakeCache.txt" || rm -rf "${root:?}/$1"
  # The cross compiler does not look for mold.
  configure "$@" -DCMAKE_TOOLCHAIN_FILE="$root/cmake/aarch64.cmake" -DCMAKE_SYSROOT="$sysroot" -DCMAKE_EXE_LINKER_FLAGS=
}

# build_arm64 [--for-tests] [TARGET...]. The tests' build takes each folder as one file and
# optimises less, which compiles several times faster.
build_arm64() {
  if [ "${1:-}" != --for-tests ]; then
    configure_arm64 build-arm64
    compile build-arm64 "${@:-rootward}"
    return
  fi
  shift
  configure_arm64 build-arm64-test -DROOTWARD_TESTS=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_BUILD_TYPE=Quick -DCMAKE_CXX_FLAGS_QUICK='-O1'
  compile build-arm64-test "${@:-rootward}"
}

# test_arm64 [--short] [ARGUMENT...]: the arguments go to pytest.
test_arm64() {
  local selection='arm64 or arm64_long' targets=(rootward single_file step_oracle step_java unit_tests)
  if [ "${1:-}" = --short ]; then
    shift
    selection='arm64 and not arm64_long'
    targets=(rootward single_file)
  fi
  build rootward compare_rules compare_inference
  build_arm64 --for-tests "${targets[@]}"
  $python -m pytest -q -m "$selection" "$@"
}

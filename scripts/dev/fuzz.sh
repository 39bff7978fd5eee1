# shellcheck shell=bash
# ./dev fuzz [--short] [--minutes N] [NAME...]

fuzz() {
  install_packages build fuzz
  configure build-fuzz -DCMAKE_CXX_COMPILER="$(command -v clang++)" -DROOTWARD_SANITIZE=ON -DROOTWARD_FUZZ=ON \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  compile build-fuzz fuzzers
  "${python:?}" scripts/fuzz.py build-fuzz "$@"
}

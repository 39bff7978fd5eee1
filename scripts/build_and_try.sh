#!/bin/sh
# build_and_try.sh COMPILER JOBS: builds and installs these sources with plain CMake, then records with the result.
# It is unoptimised, and takes each layer as one file, which is several times faster.
set -eu
sources=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "/var/tmp/rootward-$1"
cd "/var/tmp/rootward-$1"
cmake -S "$sources" -B build -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$1" -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
ninja -C build -j "$2" -k 0
cmake --install build --prefix prefix >/dev/null

gcc -O2 -fomit-frame-pointer -pthread "$sources/tests/programs/known_path.c" -o known_path
prefix/bin/rootward record -F 199 -- ./known_path 200 1
prefix/bin/rootward export --format folded | grep ';spin' >in_spin
if grep -vE '^known_path;_start;.*;main;enter_0(;left|;right){200};spin' in_spin; then
  echo "$0: those stacks are wrong" >&2
  exit 1
fi
echo "$("$1" --version | head -n 1): built, installed, and recorded whole stacks"

# The toolchain file of the cross build. CMAKE_SYSROOT is a folder of Debian's arm64 packages,
# which scripts/arm64_packages.py makes.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# The program is to run on another machine, where the sysroot's path means nothing.
set(CMAKE_SKIP_BUILD_RPATH ON)
# CMake would look in the sysroot for the name of the release, and find none.
set(ROOTWARD_ARCHIVES ON CACHE BOOL "")

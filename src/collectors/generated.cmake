# The names and numbers of the system calls, from the kernel's headers.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} --sysroot=${CMAKE_SYSROOT}/ -E -dM -x c++ -include asm/unistd.h /dev/null
  OUTPUT_VARIABLE unistd_macros
  COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "#define __NR_[a-z0-9_]+" syscall_rows "${unistd_macros}")
# The generic table, which aarch64 uses, also has two numbers that are no calls.
list(FILTER syscall_rows EXCLUDE REGEX "__NR_(syscalls|arch_specific_syscall)$")
list(SORT syscall_rows)
list(TRANSFORM syscall_rows REPLACE "#define __NR_(.+)" "{\"\\1\", __NR_\\1},")
list(JOIN syscall_rows "\n" syscall_rows)
set(syscall_source ${PROJECT_BINARY_DIR}/embedded/syscall_numbers.cc)
file(CONFIGURE OUTPUT ${syscall_source} @ONLY CONTENT [[
#include <asm/unistd.h>

#include "collectors/trace/syscall_numbers.h"

std::span<const rootward::trace::SyscallNumber> rootward::trace::syscall_numbers() {
  static constexpr SyscallNumber kNumbers[] = {
@syscall_rows@
  };
  return kNumbers;
}
]])
target_sources(rootward_collectors PRIVATE ${syscall_source})

#include "symbols/bpf_functions.h"

#include <bpf/bpf.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

TEST(BpfFunctions, AreNamedAsTheKernelListsThem) {
  const std::array<bpf_insn, 2> code{{{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  const std::string own_name = "test_" + std::to_string(::getpid());
  const UniqueFd program(
      bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, own_name.c_str(), "MIT", code.data(), code.size(), nullptr));
  if (::geteuid() != 0) GTEST_SKIP() << "only root may list BPF programs";
  ASSERT_TRUE(program);

  const std::string list = read_file_or_empty("/proc/kallsyms");
  const std::size_t found = list.find(own_name + "\t[bpf]");
  ASSERT_NE(found, std::string::npos);
  std::string_view line = std::string_view(list).substr(list.rfind('\n', found) + 1);
  const u64 address = parse_unsigned(take_word(line), 16).value_or(0);
  take_word(line);

  const BpfFunction function = bpf_function_at(address + 1).value_or(BpfFunction{});
  EXPECT_EQ(function.name, take_word(line));
  EXPECT_EQ(function.address, address);
  EXPECT_FALSE(bpf_function_at(reinterpret_cast<u64>(&address)));
}

}  // namespace
}  // namespace rootward

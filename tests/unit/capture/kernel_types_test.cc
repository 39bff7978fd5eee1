#include "capture/kernel_types.h"

#include <bpf/btf.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <memory>
#include <vector>

namespace rootward {
namespace {

using OwnedBtf = std::unique_ptr<btf, decltype(&btf__free)>;

OwnedBtf parsed_btf(const std::string& bytes) { return {btf__new(bytes.data(), bytes.size()), btf__free}; }

OwnedBtf btf_of_structs(std::initializer_list<const char*> names) {
  OwnedBtf types(btf__new_empty(), btf__free);
  for (const char* name : names) btf__add_struct(types.get(), name, 0);
  return types;
}

// A line for each field of a structure, and of all that it holds by value.
std::vector<std::string> layout_in(const btf& types, const char* name) {
  std::vector<std::string> lines;
  std::vector<int> pending{btf__find_by_name_kind(&types, name, BTF_KIND_STRUCT)};
  while (!pending.empty()) {
    const int id = btf__resolve_type(&types, pending.back());
    pending.pop_back();
    if (id < 0) return {};
    const btf_type* type = btf__type_by_id(&types, id);
    lines.push_back(fmt::format("{} of kind {}, {} bytes", btf__name_by_offset(&types, type->name_off),
                                btf_kind(type), btf__resolve_size(&types, id)));
    if (btf_is_array(type)) pending.push_back(static_cast<int>(btf_array(type)->type));
    for (u32 i = 0; btf_is_composite(type) && i < btf_vlen(type); ++i) {
      const btf_member& member = btf_members(type)[i];
      lines.push_back(fmt::format("{} at {}:{}", btf__name_by_offset(&types, member.name_off),
                                  btf_member_bit_offset(type, i), btf_member_bitfield_size(type, i)));
      pending.push_back(static_cast<int>(member.type));
    }
  }
  return lines;
}

TEST(KernelTypes, HaveTheLayoutThatLibbpfFindsInTheWhole) {
  const OwnedBtf whole(btf__parse_raw("/sys/kernel/btf/vmlinux"), btf__free);
  if (!whole) GTEST_SKIP() << "the kernel has no BTF";
  const OwnedBtf program = btf_of_structs({"task_struct___flavour", "mm_struct", "pid", "no_such_type"});
  const OwnedBtf part = parsed_btf(running_kernel_types_needed_by(*program));
  ASSERT_TRUE(part);
  EXPECT_LT(btf__type_cnt(part.get()), btf__type_cnt(whole.get()) / 20);
  for (const char* name : {"task_struct", "mm_struct", "pid"}) {
    EXPECT_GT(layout_in(*part, name).size(), 10U) << name;
    EXPECT_EQ(layout_in(*part, name), layout_in(*whole, name)) << name;
  }
}

TEST(KernelTypes, WhatIsNotUnderstoodIsLeftToLibbpf) {
  const OwnedBtf program = btf_of_structs({"wanted"});
  const OwnedBtf kernel = btf_of_structs({"other", "wanted"});
  u32 size = 0;
  const auto* raw = static_cast<const char*>(btf__raw_data(kernel.get(), &size));
  std::string bytes(raw, size);
  EXPECT_EQ(btf__type_cnt(parsed_btf(types_needed_by(*program, as_bytes(bytes))).get()), 2U);
  for (u32 cut = 0; cut < size; ++cut)
    EXPECT_EQ(types_needed_by(*program, as_bytes(bytes).first(cut)), bytes.substr(0, cut));

  const u32 future_kind = 31 << 24;
  std::memcpy(&bytes[sizeof(btf_header) + offsetof(btf_type, info)], &future_kind, sizeof future_kind);
  EXPECT_EQ(types_needed_by(*program, as_bytes(bytes)), bytes);
}

}  // namespace
}  // namespace rootward

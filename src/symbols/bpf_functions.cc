#include "symbols/bpf_functions.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fmt/core.h>

#include <array>
#include <memory>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

// The kernel's limit for one program.
constexpr u32 kMostBpfFunctions = 256;

std::string name_in_btf(u32 btf_id, u32 type_id) {
  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_from_kernel_by_id(btf_id), btf__free);
  const btf_type* type = types ? btf__type_by_id(types.get(), type_id) : nullptr;
  return type != nullptr ? btf__name_by_offset(types.get(), type->name_off) : "";
}

std::optional<BpfFunction> function_in_program(int program, u64 address) {
  std::array<u64, kMostBpfFunctions> starts{};
  std::array<u32, kMostBpfFunctions> sizes{};
  std::array<std::array<u8, BPF_TAG_SIZE>, kMostBpfFunctions> tags{};
  std::array<bpf_func_info, kMostBpfFunctions> types{};
  bpf_prog_info info{};
  info.nr_jited_ksyms = info.nr_jited_func_lens = info.nr_prog_tags = info.nr_func_info = kMostBpfFunctions;
  info.jited_ksyms = reinterpret_cast<u64>(starts.data());
  info.jited_func_lens = reinterpret_cast<u64>(sizes.data());
  info.prog_tags = reinterpret_cast<u64>(tags.data());
  info.func_info = reinterpret_cast<u64>(types.data());
  info.func_info_rec_size = sizeof(bpf_func_info);
  if (u32 size = sizeof info; bpf_obj_get_info_by_fd(program, &info, &size) != 0) return std::nullopt;
  for (u32 index = 0; index < std::min(info.nr_jited_ksyms, kMostBpfFunctions); ++index) {
    if (address - starts[index] >= sizes[index]) continue;
    const std::string name =
        index < info.nr_func_info ? name_in_btf(info.btf_id, types[index].type_id) : std::string(info.name);
    return BpfFunction{fmt::format("bpf_prog_{}{}{}", to_hex(tags[index]), name.empty() ? "" : "_", name),
                       starts[index]};
  }
  return std::nullopt;
}

}  // namespace

std::optional<BpfFunction> bpf_function_at(u64 address) {
  for (u32 id = 0; bpf_prog_get_next_id(id, &id) == 0;)
    if (const UniqueFd program(bpf_prog_get_fd_by_id(id)); program)
      if (std::optional<BpfFunction> found = function_in_program(program.get(), address)) return found;
  return std::nullopt;
}

}  // namespace rootward

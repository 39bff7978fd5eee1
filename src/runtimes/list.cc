#include "runtimes/list.h"

#include "binary/demangle.h"

// One line for each folder, which defines `const RuntimeType& FOLDER::runtime_type()`.
// clang-format off
#define RW_RUNTIMES(RUNTIME) \
  RUNTIME(hotspot)           \
  RUNTIME(cpython)           \
  RUNTIME(go)                \
  RUNTIME(ocaml)             \
  RUNTIME(v8)                \
  RUNTIME(unread)
// clang-format on

namespace rootward {

#define RW_DECLARE_RUNTIME(folder)   \
  namespace folder {                 \
  const RuntimeType& runtime_type(); \
  }
RW_RUNTIMES(RW_DECLARE_RUNTIME)

#define RW_LIST_RUNTIME(folder) &folder::runtime_type(),
RuntimeList built_in_runtimes() { return {RW_RUNTIMES(RW_LIST_RUNTIME)}; }

std::vector<std::unique_ptr<RuntimeImage>> recognise_runtimes(const RuntimeList& runtimes,
                                                              const Binary& binary) {
  std::vector<std::unique_ptr<RuntimeImage>> found;
  if (binary.elf() == nullptr) return found;
  for (const RuntimeType* type : runtimes)
    if (std::unique_ptr<RuntimeImage> image = type->recognise(binary)) found.push_back(std::move(image));
  return found;
}

FindFunctionTable function_table_finder(RuntimeList runtimes) {
  return [types = std::move(runtimes)](const ElfFile& elf) -> std::unique_ptr<FunctionTable> {
    for (const RuntimeType* type : types)
      if (auto table = type->find_function_table != nullptr ? type->find_function_table(elf) : nullptr)
        return table;
    return nullptr;
  };
}

CallingRules calling_rules_of(const ElfFile& elf) {
  for (const RuntimeType* type : built_in_runtimes())
    if (const auto rules = type->calling_rules != nullptr ? type->calling_rules(elf) : std::nullopt)
      return *rules;
  return {"C"};
}

FrameDescription parse_jit_name(const RuntimeList& runtimes, std::string_view name) {
  for (const RuntimeType* type : runtimes)
    if (auto frame = type->parse_jit_name != nullptr ? type->parse_jit_name(name) : std::nullopt)
      return std::move(*frame);
  return {.lines = {{demangle(name)}}, .kind = FrameKind::jit};
}

}  // namespace rootward

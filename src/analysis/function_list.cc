#include "analysis/function_list.h"

namespace rootward {

FunctionList::FunctionList(const FrameTable& frames) : frames_(frames), indexes_(frames.function_count()) {
  // A JIT's module is named for its process, and a name such as "[unknown]" stands for no one function.
  const auto module_of = [&](const Function& function) -> StringId {
    const std::string_view name = frames.string(function.name);
    const bool is_placeholder = name.starts_with('[') && name.ends_with(']');
    return function.kind == FrameKind::jit || is_placeholder ? 0 : frames.module(function.module).path;
  };
  HashMap<std::array<u32, 4>, u32> known;
  const auto intern = [&](const Function& function) {
    const StringId module = module_of(function);
    const auto [index, is_new] = known.insert({function.name, module, function.file, function.variant});
    if (is_new) {
      *index = functions_.size();
      functions_.push_back({frames.string(function.name), frames.string(module), frames.string(function.file),
                            frames.string(function.variant)});
    }
    return *index;
  };
  const auto is_bare = [](const Function& function) { return function.file == 0 && function.variant == 0; };

  // A function that is known only by its name is its module's function of that name, if there is just one.
  constexpr u32 kSeveral = ~u32{0};
  HashMap<u64, u32> namesakes;
  for (FunctionId id = 0; id < indexes_.size(); ++id) {
    const Function& function = frames.function(id);
    if (is_bare(function)) continue;
    indexes_[id] = intern(function);
    const auto [namesake, is_new] = namesakes.insert(pair_key(function.name, module_of(function)));
    *namesake = is_new || *namesake == indexes_[id] ? indexes_[id] : kSeveral;
  }
  for (FunctionId id = 0; id < indexes_.size(); ++id) {
    const Function& function = frames.function(id);
    if (!is_bare(function)) continue;
    const u32* namesake = namesakes.find(pair_key(function.name, module_of(function)));
    indexes_[id] = namesake != nullptr && *namesake != kSeveral ? *namesake : intern(function);
  }
}

}  // namespace rootward

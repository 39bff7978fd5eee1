#include "analysis/function_names.h"

#include <fmt/core.h>

#include <map>

#include "analysis/function_matching.h"
#include "analysis/paths.h"
#include "base/limits.h"
#include "os/file.h"

namespace rootward {
namespace {

// A small input can give one long name to very many functions. Past this they are numbered instead.
constexpr u64 kMostUniqueNameBytes = 64 * limits::kMiB;
constexpr std::size_t kNumberedNameLength = 32;

// Fills in what `function` lacks from the same function in another profile.
void complete_from(FunctionIdentity& function, const FunctionIdentity& other) {
  if (function.name != other.name &&
      function.name.starts_with(std::string(base_name(function.module)) + "+0x") &&
      other.name.find("+0x") == other.name.npos)
    function.name = other.name;
  if (function.module.empty()) function.module = other.module;
  if (function.file.empty()) function.file = other.file;
  if (function.variant.empty()) function.variant = other.variant;
}

}  // namespace

FunctionNames::FunctionNames(const FrameTable& frames) : first_(&frames) {
  const FunctionList list(frames);
  for (const FunctionIdentity& function : list.functions()) functions_.push_back({function});
  for (FunctionId id = 0; id < frames.function_count(); ++id) indexes_[0].push_back(list.index_of(id));
  qualify_all();
}

FunctionNames::FunctionNames(const FrameTable& before, const FrameTable& after) : first_(&before) {
  const std::array lists = {FunctionList(before), FunctionList(after)};
  const std::vector<std::pair<u32, u32>> pairs = match_functions(lists[0], lists[1]);
  constexpr u32 kUnlisted = ~u32{0};
  std::array<std::vector<u32>, 2> merged;
  for (const int side : {0, 1}) merged[side].assign(lists[side].functions().size(), kUnlisted);
  const auto add = [&](int side, u32 index) {
    merged[side][index] = functions_.size();
    functions_.push_back({lists[side].functions()[index]});
  };
  std::vector<bool> is_paired(merged[0].size());
  for (const auto& pair : pairs) is_paired[pair.first] = true;
  for (u32 index = 0; index < merged[0].size(); ++index)
    if (!is_paired[index]) add(0, index);
  first_of_after_ = functions_.size();
  for (const auto& [old, current] : pairs) {
    if (merged[1][current] == kUnlisted) merged[1][current] = merged[0][old];
    if (merged[1][current] == kUnlisted) add(1, current);
    merged[0][old] = merged[1][current];
    complete_from(functions_[merged[0][old]], lists[0].functions()[old]);
  }
  for (u32 index = 0; index < merged[1].size(); ++index)
    if (merged[1][index] == kUnlisted) add(1, index);
  for (const int side : {0, 1})
    for (FunctionId id = 0; id < lists[side].frames().function_count(); ++id)
      indexes_[side].push_back(merged[side][lists[side].index_of(id)]);
  qualify_all();
}

void FunctionNames::qualify_all() {
  HashMap<std::string_view, u32> first_named;
  std::map<u32, std::vector<u32>> groups;
  for (u32 index = 0; index < functions_.size(); ++index) {
    functions_[index].unique_name = functions_[index].name;
    const auto [first, is_new] = first_named.insert(functions_[index].name);
    if (is_new)
      *first = index;
    else
      groups.try_emplace(*first, 1, *first).first->second.push_back(index);
  }
  for (const auto& [first, namesakes] : groups) qualify(namesakes);
}

// Each gets its file, or else its module. Those of one file get their variants if these differ, then their
// modules, and last of all the profile that they are in.
void FunctionNames::qualify(std::span<const u32> namesakes) {
  std::vector<std::string_view> sources;
  std::vector<std::string_view> modules;
  for (const u32 index : namesakes) {
    const NamedFunction& function = functions_[index];
    sources.push_back(function.file.empty() ? function.module : function.file);
    modules.push_back(function.module);
  }
  sources = distinct_tails(sources);
  modules = distinct_tails(modules);
  using Description = std::array<std::string_view, 3>;
  const auto described = [&](std::size_t at, int parts) {
    return Description{sources[at], parts > 1 ? functions_[namesakes[at]].variant : "",
                       parts > 2 ? modules[at] : ""};
  };
  std::array<std::map<Description, u32>, 3> counts;
  for (std::size_t at = 0; at < namesakes.size(); ++at)
    for (const int parts : {1, 2, 3}) ++counts[parts - 1][described(at, parts)];

  for (std::size_t at = 0; at < namesakes.size(); ++at) {
    NamedFunction& function = functions_[namesakes[at]];
    const auto alike = [&](int parts) { return counts[parts - 1][described(at, parts)]; };
    std::string origin(sources[at]);
    const auto append = [&origin](std::string_view part) {
      if (!part.empty()) origin.append(origin.empty() ? "" : ", ").append(part);
    };
    if (alike(3) < alike(2)) append(modules[at]);
    if (alike(3) > 1) append(namesakes[at] < first_of_after_ ? "before" : "after");
    const std::string name =
        unique_name_bytes_ > kMostUniqueNameBytes
            ? fmt::format("{} (#{})", function.name.substr(0, kNumberedNameLength), namesakes[at])
            : fmt::format("{}{}{}", function.name, alike(2) < alike(1) ? function.variant : "",
                          origin.empty() ? "" : " (" + origin + ")");
    unique_name_bytes_ += name.size();
    function.unique_name = unique_names_[unique_names_.intern(name)];
  }
}

}  // namespace rootward

#include "analysis/function_matching.h"

#include <map>

#include "analysis/paths.h"
#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

// Namesakes that their paths did not pair are compared each with each, up to this many pairs.
constexpr std::size_t kMostNamesakePairs = 1 << 12;

// The ADDRESS of a function that has no symbol, and so is called "module+0xADDRESS".
std::optional<u64> unnamed_start(const FunctionIdentity& function) {
  const std::size_t plus = base_name(function.module).size();
  if (plus == 0 || !function.name.starts_with(base_name(function.module)) ||
      !function.name.substr(plus).starts_with("+0x"))
    return std::nullopt;
  return parse_unsigned(function.name.substr(plus + 3), 16);
}

class FunctionMatcher {
 public:
  FunctionMatcher(const FunctionList& before, const FunctionList& after)
      : sides_{Side(before), Side(after)} {}

  std::vector<std::pair<u32, u32>> match() && {
    pair_files(&FunctionIdentity::file, &Side::files);
    pair_files(&FunctionIdentity::module, &Side::modules);
    match_unnamed();
    match_identical();
    match_namesakes();
    return std::move(pairs_);
  }

 private:
  struct Side {
    explicit Side(const FunctionList& of) : list(of), functions(of.functions()), done(functions.size()) {}

    const FunctionList& list;
    const std::vector<FunctionIdentity>& functions;
    std::vector<bool> done;

    // By function: a number that the same file has on both sides, or 0 if the other side lacks it.
    std::vector<u32> files;
    std::vector<u32> modules;
  };

  void add_pair(u32 before, u32 after) {
    pairs_.emplace_back(before, after);
    sides_[0].done[before] = sides_[1].done[after] = true;
  }

  void pair_files(std::string_view FunctionIdentity::*path, std::vector<u32> Side::*numbers) {
    std::array<std::vector<std::string_view>, 2> paths;
    std::array<HashMap<std::string_view, u32>, 2> paired;
    for (const int side : {0, 1})
      for (const FunctionIdentity& function : sides_[side].functions)
        if (!(function.*path).empty() && paired[side].insert(function.*path).second)
          paths[side].push_back(function.*path);
    u32 count = 0;
    for (const auto& [before, after] : pair_paths(paths[0], paths[1]))
      paired[0][paths[0][before]] = paired[1][paths[1][after]] = ++count;
    for (const int side : {0, 1})
      for (const FunctionIdentity& function : sides_[side].functions)
        (sides_[side].*numbers).push_back(paired[side][function.*path]);
  }

  // Calls visit(function, build id, frame) for the real function of each frame.
  template <class Visit>
  void for_each_frame(int side, Visit visit) const {
    const FrameTable& frames = sides_[side].list.frames();
    for (FrameId id = 0; id < frames.frame_count(); ++id) {
      const FunctionId function = frames.lines(id).front().function;
      visit(sides_[side].list.index_of(function),
            frames.string(frames.module(frames.function(function).module).build_id), frames.frame(id));
    }
  }

  // In one build, the function at an address is the same, whether or not either copy is stripped. Another
  // build may have moved a different function there, so the two must also share a call or a hot instruction.
  void match_unnamed() {
    std::array<std::vector<std::optional<u64>>, 2> starts;
    bool has_any = false;
    for (const int side : {0, 1})
      for (const FunctionIdentity& function : sides_[side].functions)
        has_any = starts[side].emplace_back(unnamed_start(function)).has_value() || has_any;
    if (!has_any) return;

    StringTable builds;
    HashMap<std::array<u64, 2>, u32> by_build;
    HashMap<std::array<u64, 3>, u32> by_instruction;
    for_each_frame(0, [&](u32 function, std::string_view build, const Frame& frame) {
      const u64 start = starts[0][function].value_or(frame.address - frame.offset);
      if (!build.empty()) by_build[{builds.intern(build), start}] = function;
      if (starts[0][function]) by_instruction[{sides_[0].modules[function], start, frame.offset}] = function;
    });
    for_each_frame(1, [&](u32 function, std::string_view build, const Frame& frame) {
      const bool is_unnamed = starts[1][function].has_value();
      const u64 start = starts[1][function].value_or(frame.address - frame.offset);
      const u32* partner = build.empty() ? nullptr : by_build.find({builds.intern(build), start});
      if (partner == nullptr && is_unnamed)
        partner = by_instruction.find({sides_[1].modules[function], start, frame.offset});
      if (partner == nullptr) return;
      if ((is_unnamed || starts[0][*partner]) && !(is_unnamed && sides_[1].done[function]) &&
          !(starts[0][*partner] && sides_[0].done[*partner]))
        add_pair(*partner, function);
    });

    // Without a build id nothing shows that the builds differ, and the name is all there is to go by.
    for (const int side : {0, 1})
      for_each_frame(side, [&](u32 function, std::string_view build, const Frame& /*frame*/) {
        if (starts[side][function] && !build.empty()) sides_[side].done[function] = true;
      });
  }

  void match_identical() {
    HashMap<std::array<u32, 4>, u32> known;
    for (const int side : {0, 1}) {
      const Side& own = sides_[side];
      for (u32 index = 0; index < own.functions.size(); ++index) {
        const FunctionIdentity& function = own.functions[index];
        if (own.done[index] || (own.files[index] == 0 && !function.file.empty()) ||
            (own.modules[index] == 0 && !function.module.empty()))
          continue;
        const std::array key = {number_of(function.name), number_of(function.variant), own.files[index],
                                own.modules[index]};
        if (side == 0)
          known[key] = index;
        else if (const u32* partner = known.find(key))
          add_pair(*partner, index);
      }
    }
  }

  // Other parameters are a change to one function only if neither profile shows that it has namesakes.
  bool are_different_overloads(const FunctionIdentity& a, const FunctionIdentity& b) const {
    if (a.variant.empty() || b.variant.empty()) return false;
    // An edit further up moves a lambda to another line.
    if (a.variant.starts_with("(line ") && b.variant.starts_with("(line ")) return false;
    const auto is_numbered = [](const FunctionIdentity& function) {
      return function.variant.find('#', function.variant.rfind(')') + 1) != function.variant.npos;
    };
    return is_numbered(a) || is_numbered(b) || *name_counts_.find(a.name) > 2;
  }

  // What one side does not know cannot differ. A program may be renamed, and a source file may move
  // to another module; but a path that has a partner of its own is no other.
  bool may_be_same(u32 before, u32 after, bool compares_variants) const {
    const FunctionIdentity& a = sides_[0].functions[before];
    const FunctionIdentity& b = sides_[1].functions[after];
    if (a.variant != b.variant && (compares_variants || are_different_overloads(a, b))) return false;
    if (!a.file.empty() && !b.file.empty())
      return sides_[0].files[before] == sides_[1].files[after] &&
             (sides_[0].files[before] != 0 || base_name(a.file) == base_name(b.file));
    return a.module.empty() || b.module.empty() || sides_[0].modules[before] == sides_[1].modules[after];
  }

  void match_namesakes() {
    std::map<u32, std::array<std::vector<u32>, 2>> groups;
    for (const int side : {0, 1})
      for (u32 index = 0; index < sides_[side].functions.size(); ++index) {
        const std::string_view name = sides_[side].functions[index].name;
        ++name_counts_[name];
        if (!sides_[side].done[index]) groups[number_of(name)][side].push_back(index);
      }
    for (const auto& [name, group] : groups) {
      if (group[0].size() * group[1].size() > kMostNamesakePairs) continue;
      // The second round finds a function whose parameters changed.
      for (const bool compares_variants : {true, false}) match_sole_candidates(group, compares_variants);
    }
  }

  void match_sole_candidates(const std::array<std::vector<u32>, 2>& group, bool compares_variants) {
    std::vector<std::pair<u32, u32>> candidates;
    std::array<std::map<u32, u32>, 2> counts;
    for (const u32 before : group[0])
      for (const u32 after : group[1]) {
        if (sides_[0].done[before] || sides_[1].done[after] || !may_be_same(before, after, compares_variants))
          continue;
        candidates.emplace_back(before, after);
        ++counts[0][before];
        ++counts[1][after];
      }
    for (const auto& [before, after] : candidates)
      if (counts[0][before] == 1 && counts[1][after] == 1) add_pair(before, after);
  }

  u32 number_of(std::string_view text) {
    const auto [number, is_new] = numbers_.insert(text);
    if (is_new) *number = numbers_.size();
    return *number;
  }

  std::array<Side, 2> sides_;
  HashMap<std::string_view, u32> numbers_;
  HashMap<std::string_view, u32> name_counts_;  // In both profiles together.
  std::vector<std::pair<u32, u32>> pairs_;
};

}  // namespace

std::vector<std::pair<u32, u32>> match_functions(const FunctionList& before, const FunctionList& after) {
  return FunctionMatcher(before, after).match();
}

}  // namespace rootward

// The file is machine words: 0, 3, whether it is Java's, the period in microseconds, 0; then for
// each stack a count, a depth and the addresses; then 0, 1, 0. Text follows: /proc/self/maps,
// or for Java a name for each address.

#include "base/byte_reader.h"
#include "base/text.h"
#include "formats/foreign_frames.h"
#include "formats/pprof/fields.h"
#include "formats/pprof/readers.h"
#include "formats/stored_kinds.h"
#include "os/line_reader.h"

namespace rootward::pprof {
namespace {

struct WordReader {
  u64 next() { return size == 8 ? bytes.read<u64>() : bytes.read<u32>(); }

  ByteReader bytes;
  std::size_t size;
  bool is_java = false;
  u64 period = 0;  // In nanoseconds.
};

std::optional<WordReader> after_header(Bytes start) {
  for (const std::size_t size : {8, 4}) {
    for (const bool swapped : {false, true}) {
      WordReader words{ByteReader(start, swapped), size};
      if (words.next() != 0 || words.next() != 3) continue;
      const u64 version = words.next();
      words.is_java = version == 1;
      words.period = words.next() * 1000;
      if (version <= 1 && words.period > 0 && words.next() == 0 && words.bytes.ok()) return words;
    }
  }
  return std::nullopt;
}

struct LegacyStack {
  u64 count;
  std::vector<u64> addresses;  // Leaf first.
};

std::vector<LegacyStack> read_stacks(WordReader& words, Expansion& expansion) {
  std::vector<LegacyStack> stacks;
  for (;;) {
    LegacyStack stack{words.next()};
    const u64 depth = words.next();
    if (depth > words.bytes.remaining() / words.size) words.bytes.fail();
    if (!words.bytes.ok()) return stacks;
    limits::check_depth(depth);
    expansion.keep(2 * (sizeof stack + depth * sizeof(u64)));
    while (stack.addresses.size() < depth) stack.addresses.push_back(words.next());
    if (stack.count == 0 && depth == 1 && stack.addresses[0] == 0) return stacks;
    stacks.push_back(std::move(stack));
  }
}

// The profiler's signal handler shows as the same caller of nearly every leaf, and the leaf may
// come twice: from the signal's context, and from the walk.
void drop_handler_frames(std::vector<LegacyStack>& stacks) {
  for (int round = 0; round < 2 && stacks.size() >= 32; ++round) {
    HashMap<u64, std::size_t> callers;
    std::optional<u64> handler;
    for (const LegacyStack& stack : stacks)
      if (stack.addresses.size() > 1 && ++callers[stack.addresses[1]] >= stacks.size() - stacks.size() / 32)
        handler = stack.addresses[1];
    for (LegacyStack& stack : stacks)
      if (stack.addresses.size() > 1 && stack.addresses[1] == handler)
        stack.addresses.erase(stack.addresses.begin() + 1);
  }
  for (LegacyStack& stack : stacks)
    if (stack.addresses.size() > 1 && stack.addresses[0] == stack.addresses[1])
      stack.addresses.erase(stack.addresses.begin());
}

class LegacyNames {
 public:
  LegacyNames(std::string_view text, FrameTable& frames, Expansion& expansion)
      : frames_(frames), expansion_(expansion) {
    while (!text.empty()) {
      expansion.check();
      std::string_view line = take_line(text);
      limits::check_names(line.size());
      const std::string_view first = take_word(line);
      if (first.starts_with("0x"))
        add_method(first.substr(2), trim(line));
      else
        add_region(first, line);
    }
  }

  FrameId frame_at(u64 address) {
    const auto [frame, is_new] = known_.insert(address);
    if (!is_new) return *frame;
    expansion_.check();
    const auto above = regions_.upper_bound(address);
    const Region region =
        above != regions_.end() && above->second.start <= address ? above->second : Region{};
    const u64 offset = address - region.start + region.file_offset;
    return *frame = frames_.add_frame({.lines = {{name_by_address(region.path, offset)}},
                                       .module_path = region.path,
                                       .address = offset});
  }

 private:
  struct Region {
    u64 start = 0;
    u64 file_offset = 0;
    std::string path;
  };

  // "NAME (FILE:LINE)", or a name alone.
  void add_method(std::string_view digits, std::string_view text) {
    const auto address = parse_unsigned(digits, 16);
    if (!address || text.empty()) return;
    const std::size_t open = text.ends_with(')') ? text.rfind(" (") : text.npos;
    const std::string_view place = open == text.npos ? "" : text.substr(open + 2, text.size() - open - 3);
    const std::size_t colon = place.rfind(':');
    const auto line = static_cast<u32>(parse_unsigned(place.substr(colon + 1)).value_or(0));
    known_[*address] = frames_.add_frame(
        {.lines = {{std::string(text.substr(0, open)), std::string(place.substr(0, colon)), line}},
         .kind = stored_kinds::kJava});
  }

  // "START-END PERMISSIONS OFFSET DEVICE INODE PATH"
  void add_region(std::string_view range, std::string_view rest) {
    const auto start = parse_unsigned(range.substr(0, range.find('-')), 16);
    const auto end = parse_unsigned(range.substr(range.find('-') + 1), 16);
    take_word(rest);
    const auto offset = parse_unsigned(take_word(rest), 16);
    take_word(rest);
    take_word(rest);
    const std::string_view path = trim(rest).substr(0, limits::kLongestPath);
    if (!start || !end || !offset || path.empty()) return;
    expansion_.keep(2 * sizeof(Region) + path.size());
    regions_[*end] = {*start, *offset, std::string(path)};
  }

  FrameTable& frames_;
  Expansion& expansion_;
  std::map<u64, Region> regions_;  // By end.
  HashMap<u64, FrameId> known_;
};

}  // namespace
}  // namespace rootward::pprof

namespace rootward {

bool is_legacy_pprof(Bytes start) { return pprof::after_header(start).has_value(); }

Result<> read_legacy_pprof(InputStream& input, Profile& profile, SampleSink& sink) {
  Expansion expansion(&input, &profile);
  auto words = pprof::after_header(as_bytes(pprof::whole_of(input, expansion)));
  if (!words) return Error{"the input is not a legacy CPU profile"};
  profile.properties["format"] = "legacy pprof CPU profile";
  profile.intern_event({"cpu", EventKind::sampled, Unit::nanoseconds});
  std::vector<pprof::LegacyStack> stacks = pprof::read_stacks(*words, expansion);
  if (!words->bytes.ok()) profile.note("The profile is cut off: samples and modules may be missing.");
  if (!words->is_java) {
    pprof::drop_handler_frames(stacks);
    profile.note(pprof::kNoNamesNote);
  }
  pprof::LegacyNames names(as_text(words->bytes.rest()), profile.frames, expansion);
  Sample sample{.thread = profile.threads.intern(-1, -1, ""), .flags = Sample::summed};
  for (const auto& [count, addresses] : stacks) {
    if (count == 0) continue;
    sample.count = static_cast<double>(count);
    sample.value = static_cast<i64>(count * words->period);
    sample.stack = kEmptyStack;
    for (std::size_t i = addresses.size(); i-- > 0;)
      sample.stack = profile.stacks.intern(sample.stack, names.frame_at(addresses[i]));
    sink.add(sample);
  }
  return {};
}

}  // namespace rootward

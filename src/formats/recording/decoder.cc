#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <limits>

#include "base/byte_reader.h"
#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"

namespace rootward::recording {
namespace {

std::string_view read_text(ByteReader& in) { return as_text(in.take(in.uleb())); }

// A number that must be below `limit`; 0, and a failed reader, otherwise.
u64 read_below(ByteReader& in, u64 limit) {
  const u64 number = in.uleb();
  if (number >= limit) in.fail();
  return in.ok() ? number : 0;
}

template <class Enum>
Enum read_enum(ByteReader& in, Enum last) {
  return static_cast<Enum>(read_below(in, static_cast<u64>(last) + 1));
}

template <class ReadEntry>
void read_entries(ByteReader& in, ReadEntry read_entry) {
  for (u64 left = in.uleb(); left > 0 && in.ok(); --left) read_entry();
}

// The file's ids are the profile's, because both count up in order of
// creation. A file that defines something twice is refused.
class Decoder {
 public:
  Decoder(Profile& profile, SampleSink& sink) : profile_(profile), frames_(profile.frames), sink_(sink) {}

  // False if the chunk makes no sense, or depends on definitions that are lost.
  bool read(ChunkKind kind, const std::string& content) {
    ByteReader in(as_bytes(content));
    if (kind == ChunkKind::facts) read_facts(in);
    if (kind != ChunkKind::definitions && kind != ChunkKind::samples) return in.ok();
    const u64 sequence = in.uleb();
    if (sequence > sequence_ + 1) return false;
    if (kind == ChunkKind::samples) {
      if (sequence <= sequence_) return read_samples(in);
      waiting_samples_ = as_text(in.rest());
    } else if (sequence > sequence_) {
      read_names(in);
      read_stacks(in);
      ++sequence_;
      const std::string waiting = std::exchange(waiting_samples_, {});
      return in.ok() && read_samples(ByteReader(as_bytes(waiting)));
    }
    return in.ok();
  }

  bool is_complete() const { return is_complete_; }

 private:
  static void expect_new(ByteReader& in, u64 count_before, u64 id) {
    if (id != count_before) in.fail();
  }

  StringId read_string_id(ByteReader& in) { return read_below(in, frames_.string_count()); }

  void read_names(ByteReader& in) {
    read_entries(in, [&] {
      const u32 count = frames_.string_count();
      expect_new(in, count, frames_.intern_string(read_text(in)));
    });
    read_entries(in, [&] {
      const u32 count = frames_.module_count();
      expect_new(in, count, frames_.intern_module({read_string_id(in), read_string_id(in), in.uleb()}));
    });
    StringId name = 0;
    read_entries(in, [&] {
      name += static_cast<StringId>(unzigzag(in.uleb()));
      if (name >= frames_.string_count()) return in.fail();
      const u32 count = frames_.function_count();
      const auto module = static_cast<ModuleId>(read_below(in, frames_.module_count()));
      expect_new(
          in, count,
          frames_.intern_function({name, module, static_cast<FrameKind>(read_below(in, kFrameKindCount))}));
    });
    std::vector<SourceLine> lines;
    read_entries(in, [&] {
      const auto offset = static_cast<u32>(in.uleb());
      const u64 address = in.uleb() + offset;
      lines.clear();
      read_entries(in, [&] {
        lines.push_back({static_cast<FunctionId>(read_below(in, frames_.function_count())),
                         read_string_id(in), static_cast<u32>(in.uleb())});
      });
      if (lines.empty()) in.fail();
      if (in.ok()) frames_.add_frame(address, offset, lines);
    });
  }

  void read_stacks(ByteReader& in) {
    read_entries(in, [&] {
      if (profile_.events.size() > std::numeric_limits<EventId>::max()) return in.fail();
      profile_.events.push_back(
          {std::string(read_text(in)), read_enum(in, EventKind::calls), read_enum(in, Unit::bytes)});
    });
    read_entries(in, [&] {
      const u32 count = profile_.threads.size();
      const auto pid = static_cast<i32>(unzigzag(in.uleb()));
      const auto tid = static_cast<i32>(unzigzag(in.uleb()));
      expect_new(in, count, profile_.threads.intern(pid, tid, read_text(in)));
    });
    StackTable& stacks = profile_.stacks;
    read_entries(in, [&] {
      const u64 distance = read_below(in, u64{stacks.size()} + 1);
      const u64 frame = read_below(in, frames_.frame_count());
      if (distance == 0) in.fail();
      if (in.ok()) stacks.append(stacks.size() - distance, frame);
    });
  }

  bool read_samples(ByteReader in) {
    Sample sample;
    while (!in.at_end()) {
      const u64 flags = in.uleb();
      sample.flags = flags & ~u64{kHasCount | kHasDuration};
      sample.end = static_cast<StackEnd>(read_below(in, kStackEndCount));
      sample.event = read_below(in, profile_.events.size());
      sample.thread = read_below(in, profile_.threads.size());
      sample.cpu = in.uleb() - 1;
      sample.value = static_cast<i64>(static_cast<u64>(sample.value) + unzigzag(in.uleb()));
      sample.time += unzigzag(in.uleb());
      sample.stack += static_cast<StackId>(unzigzag(in.uleb()));
      sample.count = (flags & kHasCount) != 0 ? std::bit_cast<double>(in.read<u64>()) : 1;
      sample.duration = (flags & kHasDuration) != 0 ? in.uleb() : 0;
      if (!in.ok() || sample.stack >= profile_.stacks.size() || !std::isfinite(sample.count)) return false;
      sink_.add(sample);
    }
    return true;
  }

  void read_facts(ByteReader& in) {
    is_complete_ = in.uleb() != 0;
    profile_.lost = in.uleb();
    read_entries(in, [&] {
      const std::string name(read_text(in));
      profile_.properties[name] = read_text(in);
    });
    read_entries(in, [&] {
      const std::string name(read_text(in));
      profile_.counters[name] = in.uleb();
    });
    profile_.notes.clear();
    read_entries(in, [&] { profile_.notes.emplace_back(read_text(in)); });
  }

  Profile& profile_;
  FrameTable& frames_;
  SampleSink& sink_;
  u64 sequence_ = 0;
  std::string waiting_samples_;  // The first copy of their definitions was damaged.
  bool is_complete_ = false;
};

}  // namespace
}  // namespace rootward::recording

namespace rootward {

bool is_recording(Bytes start) {
  // The NUL in the version tells it from text that starts with the same word.
  const std::string_view text = as_text(start);
  const std::size_t last = recording::kMagic.size() + 3;
  return text.starts_with(recording::kMagic) && (text.size() <= last || text[last] == '\0');
}

Result<> read_recording(InputStream& input, Profile& profile, SampleSink& sink) {
  recording::ChunkReader chunks(input);
  RW_TRY(chunks.read_file_header());
  recording::Decoder decoder(profile, sink);
  bool understood = true;
  while (understood && chunks.next()) understood = decoder.read(chunks.kind(), chunks.content());
  profile.properties["format"] = "rootward";
  if (chunks.damaged_places() > 0) {
    profile.counters["damaged_chunks"] += chunks.damaged_places();
    profile.note(fmt::format("{} is damaged; any samples in the damaged chunks are missing.", input.name()));
  }
  if (!understood)
    profile.note(fmt::format("{} cannot be read past byte {}: its stack definitions are lost or malformed.",
                             input.name(), input.position()));
  else if (!decoder.is_complete())
    profile.note(input.name() +
                 " is unfinished: it is still being written, the recorder was killed, or the file was cut.");
  return {};
}

}  // namespace rootward

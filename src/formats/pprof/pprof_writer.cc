#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "formats/foreign_frames.h"
#include "formats/pprof/fields.h"
#include "formats/pprof/pprof.h"

namespace rootward::pprof {
namespace {

using protozero::pbf_writer;

class GzipWriter {
 public:
  explicit GzipWriter(OutputFile& out) : out_(out) {
    deflateInit2(&stream_, 3, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  }
  GzipWriter(const GzipWriter&) = delete;
  ~GzipWriter() { deflateEnd(&stream_); }

  // Compresses `bytes`, and empties it.
  void drain(std::string& bytes, int flush = Z_NO_FLUSH) {
    stream_.next_in = reinterpret_cast<u8*>(bytes.data());
    stream_.avail_in = bytes.size();
    u8 block[1 << 14];
    do {
      stream_.next_out = block;
      stream_.avail_out = sizeof block;
      deflate(&stream_, flush);
      out_.write(as_text({block, sizeof block - stream_.avail_out}));
    } while (stream_.avail_out == 0);
    bytes.clear();
  }

 private:
  OutputFile& out_;
  z_stream stream_{};
};

class PprofWriter {
 public:
  PprofWriter(const Profile& profile, OutputFile& out)
      : profile_(profile),
        frames_(profile.frames),
        gzip_(out),
        used_(frames_.frame_count() + kStackEndCount + 1) {}

  void write(std::span<const Sample> samples, u64 duration) {
    const Event event = samples.empty() ? Event{"events"} : profile_.events[samples.front().event];
    constexpr std::string_view kCounted[] = {"samples", "hits", "waits", "calls"};
    constexpr std::string_view kUnits[] = {"count", "nanoseconds", "bytes"};
    write_type(kCounted[static_cast<u8>(event.kind)], "count");
    write_type(event.name == "samples" ? "weight" : event.name, kUnits[static_cast<u8>(event.unit)]);
    for (const Sample& sample : samples) write_sample(sample);
    for (FrameId frame = 0; frame < used_.size(); ++frame)
      if (used_[frame]) write_location(frame);
    write_mappings();
    write_functions();
    pbf_writer root(buffer_);
    root.add_uint64(ProfileField::duration_nanos, duration);
    for (StringId id = 0; id < strings_.size(); ++id)
      root.add_string(ProfileField::string_table, valid_utf8(strings_[id]));
    gzip_.drain(buffer_, Z_FINISH);
  }

 private:
  // Writes one field of the profile.
  template <class Fill>
  void write_message(unsigned field, Fill fill) {
    {
      pbf_writer root(buffer_);
      pbf_writer message(root, field);
      fill(message);
    }
    if (buffer_.size() > 1 << 16) gzip_.drain(buffer_);
  }

  void write_type(std::string_view name, std::string_view unit) {
    write_message(ProfileField::sample_type, [&](pbf_writer& type) {
      type.add_uint64(ValueTypeField::type, strings_.intern(name));
      type.add_uint64(ValueTypeField::unit, strings_.intern(unit));
    });
  }

  // A location's id is its frame's plus one. After the real frames come the truncation markers, and then
  // kRunnableLeaf.
  void write_sample(const Sample& sample) {
    ids_.clear();
    if ((sample.flags & Sample::runnable) != 0) ids_.push_back(used_.size() - 1);
    for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile_.stacks.parent(stack))
      ids_.push_back(profile_.stacks.frame(stack));
    if (is_truncated(sample.end)) ids_.push_back(frames_.frame_count() + static_cast<u32>(sample.end));
    for (u64& id : ids_) used_[id++] = true;
    // The format has whole numbers only. Carrying the fractions keeps the total.
    const i64 count = std::llround(sample.count + count_owed_);
    count_owed_ += sample.count - static_cast<double>(count);
    const i64 values[] = {count, sample.value};
    const Thread& thread = profile_.threads[sample.thread];
    const bool is_joined = sample.end == StackEnd::root && (sample.flags & Sample::joined) != 0;
    write_message(ProfileField::sample, [&](pbf_writer& message) {
      message.add_packed_uint64(SampleField::location_id, ids_.begin(), ids_.end());
      message.add_packed_int64(SampleField::value, std::begin(values), std::end(values));
      const auto add_label = [&](std::string_view key, unsigned field, u64 content) {
        pbf_writer label(message, SampleField::label);
        label.add_uint64(LabelField::key, strings_.intern(key));
        label.add_uint64(field, content);
      };
      if (!thread.comm.empty()) add_label("comm", LabelField::text, strings_.intern(thread.comm));
      if (thread.pid >= 0) add_label("pid", LabelField::number, thread.pid);
      if (thread.tid >= 0) add_label("tid", LabelField::number, thread.tid);
      add_label(kEndLabel, LabelField::text,
                strings_.intern(is_joined ? kJoined : describe(sample.end).name));
    });
  }

  void write_location(FrameId frame) {
    write_message(ProfileField::location, [&](pbf_writer& location) {
      location.add_uint64(LocationField::id, frame + 1);
      if (frame >= frames_.frame_count()) {
        const auto end = static_cast<StackEnd>(frame - frames_.frame_count());
        add_line(location, frame + 1 == used_.size() ? std::string(kRunnableLeaf) : truncation_marker(end),
                 "", 0);
        return;
      }
      const auto lines = frames_.lines(frame);
      const u64 address = frames_.frame(frame).address;
      if (const ModuleId module = frames_.function(lines.front().function).module; module != 0) {
        location.add_uint64(LocationField::mapping_id, module);
        limits_[module] = std::max(limits_[module], address + 1);
      }
      location.add_uint64(LocationField::address, address);
      for (std::size_t i = lines.size(); i-- > 0;)
        add_line(location, frames_.function_name(lines[i].function), frames_.string(lines[i].file),
                 lines[i].line);
    });
  }

  void add_line(pbf_writer& location, std::string_view name, std::string_view file, u32 number) {
    const auto [id, is_new] = functions_.insert(pair_key(strings_.intern(name), strings_.intern(file)));
    if (is_new) *id = functions_.size();
    pbf_writer line(location, LocationField::line);
    line.add_uint64(LineField::function_id, *id);
    line.add_uint64(LineField::line, number);
  }

  void write_mappings() {
    std::vector<std::pair<ModuleId, u64>> modules(limits_.begin(), limits_.end());
    // pprof takes the first mapping for the program.
    std::stable_partition(modules.begin(), modules.end(), [&](const auto& each) {
      const std::string_view path = frames_.string(frames_.module(each.first).path);
      return !path.starts_with('[') && path.find(".so") == path.npos;
    });
    for (const auto& each : modules) {
      const Module& module = frames_.module(each.first);
      write_message(ProfileField::mapping, [&](pbf_writer& mapping) {
        mapping.add_uint64(MappingField::id, each.first);
        mapping.add_uint64(MappingField::memory_start,
                           module.address_bias < each.second ? module.address_bias : 0);
        mapping.add_uint64(MappingField::memory_limit, each.second);
        mapping.add_uint64(MappingField::filename, strings_.intern(frames_.string(module.path)));
        mapping.add_uint64(MappingField::build_id, strings_.intern(frames_.string(module.build_id)));
        // These keep pprof from naming the addresses again, perhaps from another build.
        for (unsigned field = MappingField::has_functions; field <= MappingField::has_inline_frames; ++field)
          mapping.add_bool(field, true);
      });
    }
  }

  // With no system name, pprof leaves a name as it is.
  void write_functions() {
    functions_.for_each([&](u64 name_and_file, u32 id) {
      write_message(ProfileField::function, [&](pbf_writer& function) {
        function.add_uint64(FunctionField::id, id);
        function.add_uint64(FunctionField::name, name_and_file >> 32);
        function.add_uint64(FunctionField::filename, static_cast<u32>(name_and_file));
      });
    });
  }

  const Profile& profile_;
  const FrameTable& frames_;
  GzipWriter gzip_;
  std::vector<bool> used_;
  std::string buffer_;
  StringTable strings_;
  FlatMap<u32> functions_;
  std::map<ModuleId, u64> limits_;
  std::vector<u64> ids_;
  double count_owed_ = 0;
};

}  // namespace
}  // namespace rootward::pprof

namespace rootward {

void write_pprof(const Profile& profile, std::span<const Sample> samples, u64 duration, OutputFile& out) {
  pprof::PprofWriter(profile, out).write(samples, duration);
}

}  // namespace rootward

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "formats/foreign_frames.h"
#include "formats/pprof/fields.h"
#include "formats/pprof/pprof.h"
#include "model/labels.h"
#include "os/wall_clock.h"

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

// pprof's lines have no file, so one of our functions is written once for each file that its lines are in.
struct WrittenFunction {
  bool operator==(const WrittenFunction&) const = default;

  StringId name = 0;
  StringId system_name = 0;
  StringId filename = 0;
  StringId defined_in = 0;
  FrameKind kind = FrameKind::native;
};

// Parca wants the ids of mappings, locations and functions to count from 1 in the order written.
class PprofWriter {
 public:
  PprofWriter(const Profile& profile, OutputFile& out)
      : profile_(profile),
        frames_(profile.frames),
        gzip_(out),
        location_ids_(frames_.frame_count() + kStackEndCount + 1) {}

  void write(std::span<const Sample> samples, const PprofSpan& span) {
    const std::optional<EventId> id = samples.empty() ? span.event : samples.front().event;
    write_types(id ? profile_.events[*id] : Event{"events"}, samples);
    for (const Sample& sample : samples) write_sample(sample);
    write_mappings();
    for (const FrameId frame : located_) write_location(frame);
    write_functions();
    write_facts(span);
    pbf_writer root(buffer_);
    for (StringId string = 0; string < strings_.size(); ++string)
      root.add_string(ProfileField::string_table, valid_utf8(strings_[string]));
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

  void write_type(unsigned field, std::string_view name, std::string_view unit) {
    write_message(field, [&](pbf_writer& type) {
      type.add_uint64(ValueTypeField::type, strings_.intern(name));
      type.add_uint64(ValueTypeField::unit, strings_.intern(unit));
    });
  }

  void write_types(const Event& event, std::span<const Sample> samples) {
    constexpr std::string_view kCounted[] = {"samples", "hits", "waits", "calls"};
    constexpr std::string_view kUnits[] = {"count", "nanoseconds", "bytes"};
    const std::string name = event.name == "samples" ? "weight" : event.name;
    write_type(ProfileField::sample_type, kCounted[static_cast<u8>(event.kind)], "count");
    write_type(ProfileField::sample_type, name, kUnits[static_cast<u8>(event.unit)]);
    // Continuous profilers tell profiles apart by the period's type.
    write_type(ProfileField::period_type, name, kUnits[static_cast<u8>(event.unit)]);
    double count = 0;
    double value = 0;
    for (const Sample& sample : samples) {
      if (sample.end == StackEnd::not_sampled) continue;
      count += sample.count;
      value += static_cast<double>(sample.value);
    }
    const double period = count >= 1 ? std::clamp(value / count, 1.0, 1e18) : 1;
    pbf_writer(buffer_).add_int64(ProfileField::period, std::llround(period));
  }

  // The comments are what the format has no field for.
  void write_facts(const PprofSpan& span) {
    pbf_writer root(buffer_);
    const auto started = profile_.properties.find("started");
    u64 start = span.start;
    if (start == 0 && started != profile_.properties.end())
      start = parse_wall_time(started->second).value_or(0);
    if (start != 0) root.add_uint64(ProfileField::time_nanos, start);
    root.add_uint64(ProfileField::duration_nanos, span.duration);
    std::vector<u64> comments;
    const auto comment = [&](std::string_view key, const std::string& text) {
      comments.push_back(strings_.intern(std::string(kCommentPrefix).append(key).append("=").append(text)));
    };
    for (const auto& [key, value] : labels_of(profile_)) comment(std::string(kLabelPrefix) + key, value);
    if (profile_.lost > 0) comment("lost", std::to_string(profile_.lost));
    root.add_packed_uint64(ProfileField::comment, comments.begin(), comments.end());
  }

  void add_location(FrameId frame) {
    if (location_ids_[frame] == 0) {
      located_.push_back(frame);
      location_ids_[frame] = located_.size();
    }
    ids_.push_back(location_ids_[frame]);
  }

  void write_sample(const Sample& sample) {
    ids_.clear();
    if ((sample.flags & Sample::runnable) != 0) add_location(location_ids_.size() - 1);
    for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile_.stacks.parent(stack))
      add_location(profile_.stacks.frame(stack));
    if (is_truncated(sample.end)) add_location(frames_.frame_count() + static_cast<u32>(sample.end));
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
      for (const auto& [key, value] : labels_of(sample, profile_)) {
        if (const std::optional<u64> number = key == kBytesLabel ? parse_unsigned(value) : std::nullopt)
          add_label(key, LabelField::number, *number);
        else
          add_label(key, LabelField::text, strings_.intern(value));
      }
    });
  }

  void write_location(FrameId frame) {
    write_message(ProfileField::location, [&](pbf_writer& location) {
      location.add_uint64(LocationField::id, location_ids_[frame]);
      if (frame >= frames_.frame_count()) {
        const auto end = static_cast<StackEnd>(frame - frames_.frame_count());
        const bool is_leaf = frame + 1 == location_ids_.size();
        add_line(location, {strings_.intern(is_leaf ? std::string(kRunnableLeaf) : truncation_marker(end))},
                 0);
        return;
      }
      const auto lines = frames_.lines(frame);
      if (const ModuleId module = module_of(frame); module != 0)
        location.add_uint64(LocationField::mapping_id, mapping_ids_[module]);
      location.add_uint64(LocationField::address, frames_.frame(frame).address);
      for (std::size_t i = lines.size(); i-- > 0;) add_line(location, function_of(lines[i]), lines[i].line);
    });
  }

  WrittenFunction function_of(const SourceLine& line) {
    const Function& function = frames_.function(line.function);
    const std::string name(frames_.string(function.name));
    const std::string_view variant = frames_.string(function.variant);
    // pprof leaves a name as it is unless the system name is the same.
    return {.name = strings_.intern(name),
            .system_name = variant.empty() ? 0 : strings_.intern(name + std::string(variant)),
            .filename = strings_.intern(frames_.string(line.file != 0 ? line.file : function.file)),
            .defined_in = strings_.intern(frames_.string(function.file)),
            .kind = function.kind};
  }

  void add_line(pbf_writer& location, const WrittenFunction& function, u32 number) {
    const auto [id, is_new] = function_ids_.insert(function);
    if (is_new) {
      functions_.push_back(function);
      *id = functions_.size();
    }
    pbf_writer line(location, LocationField::line);
    line.add_uint64(LineField::function_id, *id);
    line.add_uint64(LineField::line, number);
  }

  ModuleId module_of(FrameId frame) const {
    return frame < frames_.frame_count() ? frames_.function(frames_.lines(frame).front().function).module : 0;
  }

  void write_mappings() {
    std::map<ModuleId, u64> limits;
    for (const FrameId frame : located_)
      if (const ModuleId module = module_of(frame); module != 0)
        limits[module] = std::max(limits[module], frames_.frame(frame).address + 1);
    std::vector<std::pair<ModuleId, u64>> modules(limits.begin(), limits.end());
    // pprof takes the first mapping for the program.
    std::stable_partition(modules.begin(), modules.end(), [&](const auto& each) {
      const std::string_view path = frames_.string(frames_.module(each.first).path);
      return !path.starts_with('[') && path.find(".so") == path.npos;
    });
    for (const auto& each : modules) {
      const Module& module = frames_.module(each.first);
      const u32 id = mapping_ids_.size() + 1;
      mapping_ids_[each.first] = id;
      write_message(ProfileField::mapping, [&](pbf_writer& mapping) {
        mapping.add_uint64(MappingField::id, id);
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

  void write_functions() {
    for (const WrittenFunction& each : functions_) {
      write_message(ProfileField::function, [&](pbf_writer& function) {
        function.add_uint64(FunctionField::id, function_ids_[each]);
        function.add_uint64(FunctionField::name, each.name);
        if (each.system_name != 0) function.add_uint64(FunctionField::system_name, each.system_name);
        function.add_uint64(FunctionField::filename, each.filename);
        function.add_uint64(FunctionField::kind, strings_.intern(name_of(each.kind)));
        if (is_managed(each.kind)) function.add_bool(FunctionField::is_managed, true);
        if (each.defined_in != each.filename) function.add_uint64(FunctionField::defined_in, each.defined_in);
      });
    }
  }

  const Profile& profile_;
  const FrameTable& frames_;
  GzipWriter gzip_;
  std::vector<u32> location_ids_;  // By frame; then come the truncation markers, and kRunnableLeaf.
  std::vector<FrameId> located_;
  std::string buffer_;
  StringTable strings_;
  HashMap<WrittenFunction, u32> function_ids_;
  std::vector<WrittenFunction> functions_;
  HashMap<u64, u32> mapping_ids_;
  std::vector<u64> ids_;
  double count_owed_ = 0;
};

}  // namespace
}  // namespace rootward::pprof

namespace rootward {

void write_pprof(const Profile& profile, std::span<const Sample> samples, const PprofSpan& span,
                 OutputFile& out) {
  pprof::PprofWriter(profile, out).write(samples, span);
}

}  // namespace rootward

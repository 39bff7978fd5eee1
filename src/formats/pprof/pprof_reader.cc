#include <algorithm>
#include <array>
#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "base/byte_reader.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "formats/foreign_frames.h"
#include "formats/pprof/fields.h"
#include "formats/pprof/readers.h"
#include "model/labels.h"
#include "os/wall_clock.h"

namespace rootward::pprof {
namespace {

// In bytes, with the room that a growing table keeps.
constexpr u64 kCostOfEntry = 128;

constexpr u64 kMostComments = 1024;

bool is_message(const protozero::pbf_reader& reader) {
  return reader.wire_type() == protozero::pbf_wire_type::length_delimited;
}

bool is_varint(const protozero::pbf_reader& reader) {
  return reader.wire_type() == protozero::pbf_wire_type::varint;
}

// Calls visit(field, number, bytes) for each field; one of the last two is empty.
// Gives false if the message is damaged, after the fields before the damage.
template <class Visit>
bool for_each_field(std::string_view message, Visit visit) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      const unsigned field = reader.tag();
      if (is_varint(reader)) {
        visit(field, std::optional(reader.get_uint64()), std::string_view());
      } else if (is_message(reader)) {
        const protozero::data_view bytes = reader.get_view();
        visit(field, std::optional<u64>(), std::string_view(bytes.data(), bytes.size()));
      } else {
        reader.skip();
      }
    }
    return true;
  } catch (const protozero::exception&) {
    return false;
  }
}

// A message's numbers, by field.
using Numbers = std::array<u64, 8>;

Numbers numbers_of(std::string_view message) {
  Numbers numbers{};
  for_each_field(message, [&](unsigned field, std::optional<u64> number, std::string_view) {
    if (number && field < numbers.size()) numbers[field] = *number;
  });
  return numbers;
}

// A repeated number may come packed or one at a time. Those past the first `most + 1` are left out.
void append_numbers(std::optional<u64> number, std::string_view packed, u64 most, std::vector<u64>& out) {
  if (number && out.size() <= most) out.push_back(*number);
  for (ByteReader reader(as_bytes(packed)); !reader.at_end() && out.size() <= most;)
    out.push_back(reader.uleb());
}

std::pair<Unit, i64> unit_and_scale(std::string_view name) {
  if (name == "nanoseconds") return {Unit::nanoseconds, 1};
  if (name == "microseconds") return {Unit::nanoseconds, 1'000};
  if (name == "milliseconds") return {Unit::nanoseconds, 1'000'000};
  if (name == "seconds") return {Unit::nanoseconds, 1'000'000'000};
  if (name == "bytes") return {Unit::bytes, 1};
  if (name == "kilobytes") return {Unit::bytes, 1024};
  return {Unit::count, 1};
}

class PprofReader {
 public:
  PprofReader(Profile& profile, SampleSink& sink, Expansion& expansion)
      : profile_(profile), sink_(sink), expansion_(expansion) {}

  Result<> read(std::string_view bytes) {
    // The tables may follow the samples that refer to them.
    const bool is_intact =
        for_each_field(bytes, [&](unsigned field, std::optional<u64> number, std::string_view content) {
          if (number && field < scalars_.size()) scalars_[field] = *number;
          if (field == ProfileField::comment) append_numbers(number, content, kMostComments, comments_);
          if (!number) keep(field, content);
        });
    if (types_.empty())
      return Error{"the pprof profile is cut off or damaged: it does not say what its samples measure",
                   "Copy or fetch it again."};
    choose_events();
    read_facts();
    for_each_field(bytes, [&](unsigned field, std::optional<u64> number, std::string_view content) {
      if (field == ProfileField::sample && !number && !read_sample(content))
        ++profile_.counters["damaged_samples"];
    });
    if (!is_intact || strings_.empty())
      profile_.note("The profile is cut off or damaged: samples and names may be missing.");
    else if (functions_.size() == 0 && locations_.size() > 0)
      profile_.note(kNoNamesNote);
    return {};
  }

 private:
  // One event: the columns of its count and its value, which may be the same.
  struct Columns {
    std::size_t count;
    std::size_t value;
    i64 scale = 1;
    double count_per_unit = 1;
    EventId event = 0;
  };

  struct Location {
    std::string_view message;
    std::optional<FrameId> frame;
  };

  // A message may be long, and so may a string, and many others may refer to it. Each is read once.
  struct Text {
    std::string_view content;
    std::optional<StringId> plain{};
    std::optional<StringId> demangled{};
  };

  struct SampleLabels {
    std::string_view comm;
    i32 pid = -1;
    i32 tid = -1;
    std::optional<StackEnd> end;
    bool is_joined = false;
  };

  void keep(unsigned field, std::string_view content) {
    const auto add_to = [&](HashMap<u64, Numbers>& table, unsigned id_field) {
      const Numbers numbers = numbers_of(content);
      expansion_.keep(sizeof numbers);
      table[numbers[id_field]] = numbers;
    };
    switch (field) {
      case ProfileField::sample_type: types_.push_back(numbers_of(content)); break;
      case ProfileField::period_type: period_type_ = numbers_of(content); break;
      case ProfileField::string_table: strings_.push_back({content}); break;
      case ProfileField::mapping: add_to(mappings_, MappingField::id); break;
      case ProfileField::function: add_to(functions_, FunctionField::id); break;
      case ProfileField::location: locations_[numbers_of(content)[LocationField::id]] = {content}; break;
      default: return;
    }
    expansion_.keep(kCostOfEntry);
    if (types_.size() > limits::kMostSampleTypes)
      limits::refuse("the number of its sample types", with_commas(limits::kMostSampleTypes),
                     "Write the profile again with fewer.");
  }

  std::string_view string(u64 index) const { return index < strings_.size() ? strings_[index].content : ""; }

  StringId intern(u64 index, bool is_symbol = false) {
    if (index >= strings_.size()) return 0;
    Text& text = strings_[index];
    std::optional<StringId>& id = is_symbol ? text.demangled : text.plain;
    if (!id) {
      limits::check_names(text.content.size());
      id = profile_.frames.intern_string(is_symbol ? demangle(text.content) : std::string(text.content));
      expansion_.check();
    }
    return *id;
  }

  static Numbers entry_of(HashMap<u64, Numbers>& table, u64 id) {
    const Numbers* entry = table.find(id);
    return entry != nullptr ? *entry : Numbers{};
  }

  std::string_view type_name(std::size_t column) const {
    return string(types_[column][ValueTypeField::type]).substr(0, limits::kLongestLabel);
  }
  std::pair<Unit, i64> type_unit(std::size_t column) const {
    return unit_and_scale(string(types_[column][ValueTypeField::unit]));
  }

  // A count and the quantity after it, such as alloc_objects and alloc_space, make one event.
  void choose_events() {
    for (std::size_t column = 0; column < types_.size(); ++column) {
      const std::size_t count = column;
      if (column + 1 < types_.size() && type_unit(column).first == Unit::count &&
          (type_unit(column + 1).first != Unit::count || types_.size() == 2))
        ++column;
      columns_.push_back({count, column, type_unit(column).second});
      const u64 period = scalars_[ProfileField::period];
      if (count == column && period > 0 && type_unit(column).first == Unit::nanoseconds &&
          string(period_type_[ValueTypeField::unit]) == string(types_[column][ValueTypeField::unit]))
        columns_.back().count_per_unit = 1 / static_cast<double>(period);
    }
    // What pprof shows first is the default type, or else the last.
    const std::string_view preferred = string(scalars_[ProfileField::default_sample_type]);
    const auto first = std::find_if(columns_.begin(), columns_.end() - 1, [&](const Columns& each) {
      return !preferred.empty() && (type_name(each.count) == preferred || type_name(each.value) == preferred);
    });
    std::rotate(columns_.begin(), first, first + 1);
    for (Columns& each : columns_) {
      const std::string_view name = type_name(each.value);
      const bool is_wait = name == "delay" || type_name(each.count) == "waits";
      each.event = profile_.intern_event(
          {name.empty() ? "value" + std::to_string(each.value) : std::string(name),
           is_wait ? EventKind::off_cpu : EventKind::sampled, type_unit(each.value).first});
    }
  }

  void read_facts() {
    if (const auto start = static_cast<i64>(scalars_[ProfileField::time_nanos]); start > 0)
      profile_.properties["started"] = format_wall_time(start);
    for (const u64 index : comments_) {
      std::string_view comment = string(index).substr(0, limits::kLongestSymbol);
      const std::size_t equals = comment.find('=');
      if (!comment.starts_with(kCommentPrefix) || equals == comment.npos) continue;
      const std::string_view key = comment.substr(kCommentPrefix.size(), equals - kCommentPrefix.size());
      comment.remove_prefix(equals + 1);
      if (key.starts_with(kLabelPrefix)) profile_.properties[std::string(key)] = comment;
      if (key == "lost") profile_.lost = parse_unsigned(comment).value_or(0);
    }
  }

  bool read_sample(std::string_view message) {
    ids_.clear();
    values_.clear();
    SampleLabels labels;
    const bool is_intact =
        for_each_field(message, [&](unsigned field, std::optional<u64> number, std::string_view content) {
          if (field == SampleField::location_id) append_numbers(number, content, limits::kDeepestStack, ids_);
          if (field == SampleField::value) append_numbers(number, content, types_.size(), values_);
          if (field == SampleField::label) read_label(numbers_of(content), labels);
        });
    limits::check_depth(ids_.size());
    if (!is_intact || values_.size() != types_.size()) return false;
    Sample sample{.flags = Sample::summed};
    set_stack(sample);
    sample.thread = profile_.threads.intern(labels.pid, labels.tid, labels.comm);
    if (!is_truncated(sample.end)) {
      sample.end = labels.end.value_or(sample.end);
      sample.flags |= labels.is_joined ? Sample::joined : 0;
    }
    expansion_.check();
    for (const Columns& each : columns_) {
      sample.event = each.event;
      sample.count = static_cast<double>(static_cast<i64>(values_[each.count])) * each.count_per_unit;
      sample.value = static_cast<i64>(values_[each.value] * static_cast<u64>(each.scale));
      if (sample.count != 0 || sample.value != 0) sink_.add(sample);
    }
    return true;
  }

  void set_stack(Sample& sample) {
    frames_.clear();
    for (const u64 id : ids_) frames_.push_back(frame_at(id));
    if (!frames_.empty()) {
      const std::string_view name =
          profile_.frames.function_name(profile_.frames.lines(frames_.back())[0].function);
      const auto marked = end_marked_by(name);
      sample.end = marked.value_or(end_at_function(name));
      if (marked) frames_.pop_back();
    }
    sample.stack = interner_.intern(profile_.stacks, frames_);
  }

  void read_label(const Numbers& label, SampleLabels& labels) const {
    const std::string_view key = string(label[LabelField::key]);
    const std::string_view text = string(label[LabelField::text]);
    const auto number = static_cast<i32>(label[LabelField::number]);
    if (key == "comm" || key == "thread_comm" || key == "thread name")
      labels.comm = text.substr(0, limits::kLongestLabel);
    if (key == "pid" && text.empty()) labels.pid = number;
    if ((key == "tid" || key == "thread id") && text.empty()) labels.tid = number;
    if (key != kEndLabel || (labels.end && is_truncated(*labels.end))) return;
    labels.is_joined |= text == kJoined;
    if (const auto end = text == kJoined ? StackEnd::root : stack_end_named(text)) labels.end = end;
  }

  FrameId frame_at(u64 location_id) {
    const auto [location, is_new] = locations_.insert(location_id);
    if (is_new) expansion_.keep(kCostOfEntry);
    if (!location->frame) location->frame = add_frame(location->message);
    return *location->frame;
  }

  FrameId add_frame(std::string_view location) {
    expansion_.check();
    FrameTable& frames = profile_.frames;
    const Numbers place = numbers_of(location);
    const Numbers mapping = entry_of(mappings_, place[LocationField::mapping_id]);
    const std::string_view path = string(mapping[MappingField::filename]).substr(0, limits::kLongestPath);
    const u64 address = place[LocationField::address];
    const u64 bias = mapping[MappingField::memory_start] - mapping[MappingField::file_offset];
    const ModuleId module = frames.intern_module(
        {intern(mapping[MappingField::filename]), intern(mapping[MappingField::build_id]), bias});
    const FrameKind kind = kind_of_code(path, address);
    lines_.clear();
    for_each_field(location, [&](unsigned field, std::optional<u64>, std::string_view content) {
      if (field != LocationField::line) return;
      const Numbers line = numbers_of(content);
      const Numbers function = entry_of(functions_, line[LineField::function_id]);
      u64 name = function[FunctionField::name];
      if (string(name).empty()) name = function[FunctionField::system_name];
      if (string(name).empty()) return;
      limits::check_inlined(lines_.size());
      lines_.push_back({frames.intern_function({intern(name, true), module, kind}),
                        intern(function[FunctionField::filename]), static_cast<u32>(line[LineField::line])});
    });
    std::reverse(lines_.begin(), lines_.end());
    if (lines_.empty()) {
      const std::string name =
          address == 0 ? "[unknown]" : name_by_address(path, path.empty() ? address : address - bias);
      lines_.push_back({frames.intern_function({frames.intern_string(name), module, kind})});
    }
    return frames.add_frame(address, 0, lines_);
  }

  Profile& profile_;
  SampleSink& sink_;
  Expansion& expansion_;
  std::array<u64, ProfileField::last + 1> scalars_{};
  std::vector<Numbers> types_;
  Numbers period_type_{};
  std::vector<Text> strings_;
  HashMap<u64, Numbers> mappings_;
  HashMap<u64, Numbers> functions_;
  HashMap<u64, Location> locations_;
  std::vector<Columns> columns_;
  std::vector<u64> comments_;

  std::vector<u64> ids_;
  std::vector<u64> values_;
  std::vector<SourceLine> lines_;
  std::vector<FrameId> frames_;
  StackInterner interner_;
};

}  // namespace

std::string_view whole_of(InputStream& input, Expansion& expansion) {
  // The size of a plain file tells at once.
  const bool is_large = input.plain_file() >= 0 && input.stored_size() > limits::kLargestPprof;
  const Bytes bytes = is_large ? Bytes{} : expansion.peek(input, limits::kLargestPprof + 1);
  if (is_large || bytes.size() > limits::kLargestPprof)
    limits::refuse("its size", format_size(limits::kLargestPprof) + " for pprof",
                   "Cut it down with pprof's -focus and -proto.");
  expansion.keep(bytes.size());
  return as_text(bytes);
}

}  // namespace rootward::pprof

namespace rootward {

// The format has no magic number, so the first fields must all be a profile's.
bool is_pprof(Bytes start) {
  using pprof::ProfileField;
  constexpr int kFieldsChecked = 64;
  ByteReader reader(start);
  bool has_table = false;
  int fields = 0;
  for (; fields < kFieldsChecked && !reader.at_end(); ++fields) {
    const u64 key = reader.uleb();
    const u64 field = key >> 3;
    const bool has_bytes = (key & 7) == 2;
    const bool wants_bytes = field <= ProfileField::string_table || field == ProfileField::period_type;
    if (field == 0 || field > ProfileField::last || (!has_bytes && (key & 7) != 0)) return false;
    if (has_bytes != wants_bytes && field != ProfileField::comment) return false;
    const u64 number = reader.uleb();
    const Bytes content = has_bytes ? reader.take(number) : Bytes();
    if (field > ProfileField::function || content.empty()) continue;
    if (!pprof::for_each_field(as_text(content), [](auto...) {})) return false;
    has_table = has_table || content[0] == 0x08;
  }
  return fields >= 2 && (has_table || fields == kFieldsChecked);
}

Result<> read_pprof(InputStream& input, Profile& profile, SampleSink& sink) {
  profile.properties["format"] = "pprof";
  Expansion expansion(&input, &profile);
  return pprof::PprofReader(profile, sink, expansion).read(pprof::whole_of(input, expansion));
}

}  // namespace rootward

#include <algorithm>
#include <array>
#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "base/byte_reader.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "formats/foreign_frames.h"
#include "formats/function_files.h"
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

// A Function message. The numbers are indexes of strings.
struct FunctionEntry {
  u64 name = 0;
  u64 system_name = 0;
  u64 filename = 0;
  u64 kind = 0;  // 0 unless we wrote the message.
  bool is_managed = false;
  std::optional<u64> defined_in;
};

FunctionEntry function_entry(std::string_view message) {
  FunctionEntry entry;
  for_each_field(message, [&](unsigned field, std::optional<u64> number, std::string_view) {
    if (!number) return;
    if (field == FunctionField::name) entry.name = *number;
    if (field == FunctionField::system_name) entry.system_name = *number;
    if (field == FunctionField::filename) entry.filename = *number;
    if (field == FunctionField::kind) entry.kind = *number;
    if (field == FunctionField::is_managed) entry.is_managed = *number != 0;
    if (field == FunctionField::defined_in) entry.defined_in = number;
  });
  if (entry.name == 0) entry.name = entry.system_name;
  return entry;
}

// What in a system name tells overloads apart. A compiler's suffixes, such as ".cold" and "@@GLIBC_2.2.5",
// do not, and neither does the hash that ends a Rust symbol, which changes from build to build.
std::string_view variant_in(std::string_view system_name, std::string_view name) {
  constexpr std::size_t kRustHashSize = 20;  // "17h", 16 digits and "E".
  if (system_name.starts_with("_Z")) {
    const std::string_view symbol = system_name.substr(0, system_name.find_first_of(".@"));
    const bool is_rust =
        symbol.find('$') != symbol.npos ||
        (symbol.size() > kRustHashSize && symbol.substr(symbol.size() - kRustHashSize).starts_with("17h"));
    return is_rust ? "" : symbol;
  }
  const std::string_view rest = system_name.starts_with(name) ? system_name.substr(name.size()) : "";
  return rest.starts_with('(') || rest.starts_with('<') ? rest : "";
}

class PprofReader {
 public:
  PprofReader(Profile& profile, SampleSink& sink, Expansion& expansion)
      : profile_(profile), sink_(sink), expansion_(expansion), function_files_(profile.frames) {}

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
    if (has_dropped_labels_)
      profile_.note("Some labels were cut short or left out: a sample keeps one value for each key.");
    if (!string(scalars_[ProfileField::drop_frames]).empty())
      profile_.note("The profile asks pprof to hide some frames (drop_frames). They are shown here.");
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
    std::string others;  // The Numbers of each, as bytes.
  };

  struct LabelSet {
    LabelSetId id = 0;
    std::string host;
  };

  void keep(unsigned field, std::string_view content) {
    switch (field) {
      case ProfileField::sample_type: types_.push_back(numbers_of(content)); break;
      case ProfileField::period_type: period_type_ = numbers_of(content); break;
      case ProfileField::string_table: strings_.push_back({content}); break;
      case ProfileField::mapping:
        expansion_.keep(sizeof(Numbers));
        mappings_[numbers_of(content)[MappingField::id]] = numbers_of(content);
        break;
      case ProfileField::function:
        expansion_.keep(sizeof(FunctionEntry));
        functions_[numbers_of(content)[FunctionField::id]] = function_entry(content);
        break;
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
      const std::string_view counted = type_name(each.count);
      const EventKind kind = name == "delay" || counted == "waits"     ? EventKind::off_cpu
                             : counted == "hits" || counted == "calls" ? EventKind::traced
                                                                       : EventKind::sampled;
      each.event =
          profile_.intern_event({name.empty() ? "value" + std::to_string(each.value) : std::string(name),
                                 kind, type_unit(each.value).first});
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
    set_thread_and_labels(labels, sample);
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

  void read_label(const Numbers& label, SampleLabels& labels) {
    const std::string_view key = string(label[LabelField::key]).substr(0, limits::kLongestLabel);
    const std::string_view text = string(label[LabelField::text]);
    const auto number = static_cast<i64>(label[LabelField::number]);
    const std::optional<StackEnd> end = key != kEndLabel  ? std::nullopt
                                        : text == kJoined ? StackEnd::root
                                                          : stack_end_named(text);
    if (key == "comm" || key == "thread_comm" || key == "thread name") {
      labels.comm = text.substr(0, limits::kLongestLabel);
    } else if (key == "pid" && text.empty()) {
      labels.pid = static_cast<i32>(number);
    } else if ((key == "tid" || key == "thread id") && text.empty()) {
      labels.tid = static_cast<i32>(number);
    } else if (end) {
      labels.is_joined |= text == kJoined;
      if (!labels.end || !is_truncated(*labels.end)) labels.end = end;
    } else if (!key.empty()) {
      // Here the labels are only numbers, since working out their text for each sample would be slow.
      if (labels.others.size() < kMostLabels * sizeof label)
        append_raw(labels.others, label);
      else
        has_dropped_labels_ = true;
    }
  }

  Labels labels_in(std::string_view others) {
    Labels labels;
    for (; !others.empty(); others.remove_prefix(sizeof(Numbers))) {
      const auto label = load<Numbers>(others.data());
      const std::string key(string(label[LabelField::key]).substr(0, limits::kLongestLabel));
      const std::string_view text = string(label[LabelField::text]);
      const std::string_view unit = string(label[LabelField::unit]).substr(0, limits::kLongestLabel);
      std::string value(text.substr(0, kLongestLabelValue));
      if (text.empty()) value = std::to_string(static_cast<i64>(label[LabelField::number]));
      if (text.empty() && !unit.empty() && unit != key) value.append(" ").append(unit);
      const auto [kept, is_new] = labels.emplace(key, value);
      has_dropped_labels_ |= text.size() > kLongestLabelValue || kept->second != value;
    }
    return labels;
  }

  // A host label names the thread's machine too.
  void set_thread_and_labels(const SampleLabels& labels, Sample& sample) {
    const StringId number = label_lists_.intern(labels.others);
    if (number == label_sets_.size()) {
      expansion_.keep(kCostOfEntry + labels.others.size() + limits::kLongestLabel);
      const Labels set = labels_in(labels.others);
      const auto host = set.find(kHostLabel);
      label_sets_.push_back({profile_.labels.intern(set),
                             host != set.end() ? host->second.substr(0, limits::kLongestLabel) : ""});
    }
    sample.labels = label_sets_[number].id;
    sample.thread = profile_.threads.intern(labels.pid, labels.tid, labels.comm, label_sets_[number].host);
  }

  FunctionId function_for(const FunctionEntry& entry, ModuleId module, FrameKind kind_of_module) {
    Function function{intern(entry.name, true), module, kind_of_module};
    const std::string_view name = string(entry.name);
    const std::string_view system_name = string(entry.system_name).substr(0, limits::kLongestSymbol);
    if (entry.kind == 0) {
      function.variant = profile_.frames.intern_string(variant_in(system_name, name));
      return function_files_.intern(function, intern(entry.filename));
    }
    function.kind = frame_kind_named(string(entry.kind), entry.is_managed);
    function.file = intern(entry.defined_in.value_or(entry.filename));
    function.variant =
        profile_.frames.intern_string(system_name.substr(std::min(name.size(), system_name.size())));
    return profile_.frames.intern_function(function);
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
    const Numbers fields = numbers_of(location);
    const Numbers mapping = entry_of(mappings_, fields[LocationField::mapping_id]);
    const std::string_view path = string(mapping[MappingField::filename]).substr(0, limits::kLongestPath);
    const u64 address = fields[LocationField::address];
    const u64 bias = mapping[MappingField::memory_start] - mapping[MappingField::file_offset];
    const ModuleId module = frames.intern_module(
        {intern(mapping[MappingField::filename]), intern(mapping[MappingField::build_id]), bias});
    const FrameKind kind = kind_of_code(path, address);
    lines_.clear();
    for_each_field(location, [&](unsigned field, std::optional<u64>, std::string_view content) {
      if (field != LocationField::line) return;
      const Numbers line = numbers_of(content);
      const FunctionEntry* entry = functions_.find(line[LineField::function_id]);
      if (entry == nullptr || string(entry->name).empty()) return;
      limits::check_inlined(lines_.size());
      lines_.push_back({function_for(*entry, module, kind), intern(entry->filename),
                        static_cast<u32>(line[LineField::line])});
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
  FunctionFiles function_files_;
  std::array<u64, ProfileField::last + 1> scalars_{};
  std::vector<Numbers> types_;
  Numbers period_type_{};
  std::vector<Text> strings_;
  HashMap<u64, Numbers> mappings_;
  HashMap<u64, FunctionEntry> functions_;
  HashMap<u64, Location> locations_;
  std::vector<Columns> columns_;
  std::vector<u64> comments_;
  StringTable label_lists_;
  std::vector<LabelSet> label_sets_{1};  // By the ids of those.
  bool has_dropped_labels_ = false;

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

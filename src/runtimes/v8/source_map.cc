#include "runtimes/v8/source_map.h"

#include <rapidjson/document.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unistr.h>

#include <filesystem>

#include "binary/process_view.h"

namespace rootward::v8 {
namespace {

constexpr off_t kLargestSourceFile = 32 << 20;
constexpr std::size_t kLongestSourceName = 4096;

std::string read_as(const ProcessView& view, const std::string& path, WorkBudget& budget) {
  const UniqueFd file = view.open(path);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || status.st_size > kLargestSourceFile ||
      !budget.keep(status.st_size))
    return {};
  std::string content(status.st_size, '\0');
  return ::read(file.get(), content.data(), content.size()) == status.st_size ? content : std::string();
}

// As JavaScript has it. Empty unless it is valid UTF-8.
std::u16string as_utf16(std::string_view utf8) {
  std::u16string text(utf8.size(), 0);
  std::size_t length = text.size();
  const bool is_valid =
      u8_to_u16(as_bytes(utf8).data(), utf8.size(), reinterpret_cast<u16*>(text.data()), &length) != nullptr;
  text.resize(is_valid ? length : 0);
  return text;
}

std::string resolve_source(const std::string& folder, std::string_view name) {
  if (name.starts_with("file://")) name.remove_prefix(std::strlen("file://"));
  if (name.find("://") != std::string_view::npos) return std::string(name);
  return (std::filesystem::path(folder) / name).lexically_normal();
}

std::string_view text_of(const rapidjson::Value& value) {
  return value.IsString() ? std::string_view(value.GetString(), value.GetStringLength()) : "";
}

const rapidjson::Value& member_of(const rapidjson::Value& object, const char* name) {
  static const rapidjson::Value kMissing;
  const auto member = object.FindMember(name);
  return member != object.MemberEnd() ? member->value : kMissing;
}

// Five bits a digit of base 64, the lowest first, with the sign in the very lowest.
std::optional<u32> take_difference(std::string_view& text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  u64 value = 0;
  for (unsigned shift = 0; shift < 35 && !text.empty(); shift += 5) {
    const std::size_t digit = kDigits.find(text.front());
    if (digit == std::string_view::npos) break;
    text.remove_prefix(1);
    value |= (digit & 31) << shift;
    if (digit < 32) return static_cast<u32>(value % 2 == 0 ? value >> 1 : 0 - (value >> 1));
  }
  return std::nullopt;
}

}  // namespace

// A segment has the differences in its column, source, source line, source column and name.
bool SourceMap::decode(std::string_view mappings) {
  u32 line = 0;
  std::array<u32, 5> values{};
  while (!mappings.empty()) {
    if (mappings.front() == ';') {
      ++line;
      values[0] = 0;
    }
    std::size_t count = 0;
    for (; !mappings.empty() && mappings.front() != ';' && mappings.front() != ','; ++count) {
      const std::optional<u32> difference = take_difference(mappings);
      if (!difference || count == values.size()) return false;
      values[count] += *difference;
    }
    if (count == 0)
      mappings.remove_prefix(1);
    else
      segments_.push_back({pair_key(line, values[0]), count >= 4 ? values[1] : kNone, values[2] + 1,
                           count == 5 ? values[4] : kNone});
  }
  if (!std::ranges::is_sorted(segments_, {}, &Segment::place))
    std::ranges::sort(segments_, {}, &Segment::place);
  bytes_ += segments_.size() * sizeof(Segment);
  return true;
}

std::unique_ptr<SourceMap> SourceMap::parse(std::string json, const std::string& folder) {
  constexpr std::size_t kMostSources = 1 << 15;
  rapidjson::Document document;
  document.ParseInsitu<rapidjson::kParseIterativeFlag>(json.data());
  if (document.HasParseError() || !document.IsObject()) return nullptr;
  const rapidjson::Value& sources = member_of(document, "sources");
  if (!sources.IsArray() || sources.Size() > kMostSources) return nullptr;
  std::string root(text_of(member_of(document, "sourceRoot")).substr(0, kLongestSourceName));
  if (!root.empty() && !root.ends_with('/')) root += '/';
  auto map = std::make_unique<SourceMap>();
  for (const rapidjson::Value& source : sources.GetArray()) {
    const std::string name = root + std::string(text_of(source).substr(0, kLongestSourceName));
    map->bytes_ += map->sources_.emplace_back(resolve_source(folder, name)).size();
    if (map->bytes_ > kLargestSourceFile) return nullptr;
  }
  if (const rapidjson::Value& names = member_of(document, "names"); names.IsArray())
    for (const rapidjson::Value& name : names.GetArray())
      map->bytes_ += sizeof(std::string) + map->names_.emplace_back(text_of(name)).size();
  if (!map->decode(text_of(member_of(document, "mappings")))) return nullptr;
  return map;
}

std::unique_ptr<SourceMap> SourceMap::beside(const Script& script, i32 pid, WorkBudget& budget) {
  const ProcessView::Ptr view = ProcessView::of(pid);
  if (view == nullptr || !script.name.starts_with('/') || script.map_url.find(':') != std::string::npos)
    return nullptr;
  const auto folder_of = [](const std::string& path) { return path.substr(0, path.rfind('/') + 1); };
  const std::string path = resolve_source(folder_of(script.name), script.map_url);
  std::string json = read_as(*view, path, budget);
  if (json.empty()) return nullptr;
  std::u16string text = as_utf16(read_as(*view, script.name, budget));
  // Node may have dropped a byte order mark.
  if (text.size() > script.length && text.starts_with(u'\ufeff')) text.erase(0, 1);
  std::unique_ptr<SourceMap> map =
      text.size() == script.length ? parse(std::move(json), folder_of(path)) : nullptr;
  if (map == nullptr) return nullptr;
  if (!map->names_.empty()) map->script_text_ = std::move(text);
  map->bytes_ += map->script_text_.size() * sizeof(char16_t);
  return budget.keep(map->bytes_) ? std::move(map) : nullptr;
}

std::string_view SourceMap::name_before(const Script& script, i32 offset, std::string_view name) const {
  const std::u16string spelled = as_utf16(name);
  if (!std::u16string_view(script_text_).substr(0, std::max(offset, 0)).ends_with(spelled)) return {};
  return find(script, offset - static_cast<i32>(spelled.size())).value_or(Location{}).name;
}

std::optional<SourceMap::Location> SourceMap::find(const Script& script, i32 offset) const {
  const auto next_line = std::ranges::upper_bound(script.line_starts, static_cast<u32>(offset));
  if (offset < 0 || next_line == script.line_starts.begin()) return std::nullopt;
  const auto line = static_cast<u32>(next_line - 1 - script.line_starts.begin());
  const u64 place = pair_key(line, offset - script.line_starts[line]);
  const auto next = std::ranges::upper_bound(segments_, place, {}, &Segment::place);
  if (next == segments_.begin()) return std::nullopt;
  const Segment& segment = *std::prev(next);
  if (segment.place >> 32 != line || segment.source >= sources_.size()) return std::nullopt;
  const bool has_name = segment.place == place && segment.name < names_.size();
  return Location{sources_[segment.source], segment.line,
                  has_name ? std::string_view(names_[segment.name]) : ""};
}

}  // namespace rootward::v8

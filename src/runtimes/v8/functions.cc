#include "runtimes/v8/functions.h"

#include "base/byte_reader.h"
#include "os/clock.h"
#include "runtimes/v8/positions.h"

namespace rootward::v8 {
namespace {

constexpr u64 kSharedData = 8;
constexpr u64 kUncompiledStart = 16;
constexpr u64 kDebugInfoScript = 24;

constexpr u64 kScriptSource = 8;
constexpr u64 kScriptFirstLine = 24;
constexpr u64 kScriptFunctions = 88;

constexpr u32 kMostLineAttempts = 4;

template <class Item>
void move_to_front(std::deque<Item>& recent, const Item& item) {
  constexpr std::size_t kMostRecent = 32;
  std::erase(recent, item);
  recent.push_front(item);
  if (recent.size() > kMostRecent) recent.pop_back();
}

}  // namespace

u32 Script::line_of(i32 offset) const {
  if (offset < 0 || line_starts.empty()) return 0;
  const auto after = std::upper_bound(line_starts.begin(), line_starts.end(), static_cast<u32>(offset));
  return static_cast<u32>(std::max<i64>(0, first_line + (after - line_starts.begin())));
}

// After its fixed words, a ScopeInfo has its variables, and then the words that its flags announce.
std::optional<Functions::Scope> Functions::scope_of(const Object& shared) {
  constexpr u32 kHasClassVariable = 1 << 10;
  constexpr u32 kHasName = 3 << 12;
  constexpr u32 kHasInferredName = 1 << 14;
  constexpr u64 kMostListedVariables = 74;  // The names of more are in a table of their own.
  const Layout& layout = heap_.layout();
  const Object info = heap_.object(shared.at(layout.shared_name));
  if (info.type != layout.types.scope_info) return std::nullopt;
  const bool has_fixed_range = layout.scope_variables > 4;
  const u32 flags = info.at<u32>(has_fixed_range ? 8 : 12);
  const u64 variables = info.at<u32>(28);
  u64 index = layout.scope_variables + (variables > kMostListedVariables ? 1 : variables) + variables;
  const auto next = [&](u64 words) {
    return heap_.field(info.self, 8 * std::exchange(index, index + words));
  };
  if ((flags & kHasClassVariable) != 0) ++index;
  Scope scope;
  if ((flags & kHasName) != 0) scope.name = next(2);
  if ((flags & kHasInferredName) != 0) scope.inferred_name = next(1);
  scope.start = small_integer(has_fixed_range ? info.at(32) : next(1));
  scope.end = small_integer(has_fixed_range ? info.at(40) : next(1));
  return scope;
}

void Functions::read_lines(const Object& object, Script& script) {
  constexpr std::size_t kMostLines = 1 << 22;
  std::vector<u32> starts{0};
  u32 offset = 0;
  u16 previous = 0;
  const auto take = [&](u16 character) {
    ++offset;
    if (character == '\n' && previous == '\r')
      starts.back() = offset;
    else if (character == '\n' || character == '\r' || character >> 1 == 0x2028 >> 1)
      starts.push_back(offset);
    previous = character;
  };
  const Tagged source = object.at(kScriptSource);
  const bool is_whole = heap_.visit_string(source, [&](std::string_view piece, bool is_wide) {
    if (starts.size() > kMostLines) return;
    for (std::size_t at = 0; at < piece.size(); at += is_wide ? 2 : 1)
      take(is_wide ? load<u16>(&piece[at]) : static_cast<u8>(piece[at]));
  });
  if (!is_whole || offset != script.length || heap_.field(object.self, kScriptSource) != source) return;
  if (!heap_.budget().keep(starts.size() * sizeof(u32))) return;
  bytes_kept_ += starts.size() * sizeof(u32);
  script.line_starts = std::move(starts);
}

std::shared_ptr<const Script> Functions::script_of(const Object& shared) {
  const Layout& layout = heap_.layout();
  Object object = heap_.object(shared.at(layout.shared_script));
  if (object.type != layout.types.script) object = heap_.object(object.at(kDebugInfoScript));
  if (object.type != layout.types.script) return nullptr;
  const i32 id = small_integer(object.at(kScriptId));
  std::shared_ptr<Script> script = scripts_[static_cast<u32>(id)];
  if (script == nullptr) {
    // Young strings move at every collection, and one that has just gone must not count as absent.
    for (const u64 offset : {kScriptSource, kScriptName, u64{layout.script_source_url},
                             layout.script_source_url + sizeof(Tagged)})
      if (is_object(object.at(offset)) && heap_.object(object.at(offset)).type == Object::kNoType)
        return nullptr;
    const u64 field = string_length(heap_.object(object.at(layout.script_source_url))) != 0
                          ? layout.script_source_url
                          : kScriptName;
    const std::optional<std::string> name = heap_.text(object.at(field));
    const u32 length = string_length(heap_.object(object.at(kScriptSource)));
    if (length == 0 || (!name && heap_.object(object.at(field)).type == Object::kNoType) ||
        heap_.field(object.self, field) != object.at(field) ||
        heap_.field(object.self, kScriptSource) != object.at(kScriptSource) || !heap_.budget().keep(256))
      return nullptr;
    script = scripts_[static_cast<u32>(id)] = std::make_shared<Script>(Script{
        0, id, monotonic_now(), name.value_or(""), length, small_integer(object.at(kScriptFirstLine)), {}});
    if (script->name.starts_with("file://")) script->name.erase(0, std::strlen("file://"));
    if (script->name.empty()) script->name = kUnnamedScript;
    script->map_url = heap_.text(object.at(layout.script_source_url + sizeof(Tagged))).value_or("");
    bytes_kept_ += sizeof(Script) + script->name.size() + script->map_url.size();
  }
  if (script->line_starts.empty() && script->line_attempts++ < kMostLineAttempts) read_lines(object, *script);
  script->address = object.self;
  move_to_front(recent_, script);
  move_to_front(recent_chunks_, shared.self / kChunkSize * kChunkSize);
  return script;
}

std::optional<ScriptFunction> Functions::read(Tagged shared) {
  const Layout& layout = heap_.layout();
  const Object object = heap_.object(shared);
  const std::optional<Scope> scope = object.type == layout.types.shared ? scope_of(object) : std::nullopt;
  if (!scope) return std::nullopt;
  ScriptFunction function{shared, "", script_of(object), scope->start, scope->end, ""};
  if (function.script == nullptr || function.start > function.end ||
      function.end > i64{function.script->length} + 1)
    return std::nullopt;
  for (const Tagged name : {scope->name, scope->inferred_name}) {
    if (!function.name.empty() || !heap_.object(name).is_string()) continue;
    std::optional<std::string> text = heap_.text(name);
    if (!text) return std::nullopt;
    function.name = std::move(*text);
    function.has_inferred_name = name != scope->name;
  }
  // Until V8 has needed the table, there is `undefined` in its place, whose second word is no length.
  function.positions = heap_.elements(heap_.field(bytecode_of(shared), layout.bytecode_positions));
  return function;
}

Tagged Functions::bytecode_of(Tagged shared) {
  const Layout& layout = heap_.layout();
  Object data = heap_.object(shared);
  if (data.type != layout.types.shared) return 0;
  data = heap_.object(data.at(kSharedData));
  if (data.type == layout.types.code) data = heap_.object(data.at(layout.code_data));
  if (data.type == layout.types.interpreter_data) data = heap_.object(data.at(8));
  return data.type == layout.types.bytecode ? data.self : 0;
}

// A script lists its functions nearly in the order in which they start.
Tagged Functions::search_script(const Script& script, Tagged bytecode, i32 start) {
  constexpr std::ptrdiff_t kNeighbours = 8;
  const Layout& layout = heap_.layout();
  const Object object = heap_.object(script.address);
  if (object.type != layout.types.script) return 0;
  const std::string list = heap_.elements(object.at(kScriptFunctions), sizeof(Tagged));
  if (!heap_.budget().work(list.size() / 512)) return 0;
  std::vector<Tagged> functions;
  for (ByteReader reader(as_bytes(list)); !reader.at_end();)
    if (const Tagged entry = without_weak_bit(reader.read<Tagged>()); is_object(entry) && entry >> 32 != 0)
      functions.push_back(entry);
  std::ptrdiff_t low = 0;
  for (std::ptrdiff_t high = std::ssize(functions); high - low > 1;) {
    const std::ptrdiff_t middle = (low + high) / 2;
    const Object shared = heap_.object(functions[middle]);
    const std::optional<Scope> scope = scope_of(shared);
    const i32 other =
        scope ? scope->start : static_cast<i32>(heap_.field(shared.at(kSharedData), kUncompiledStart));
    (other <= start ? low : high) = middle;
  }
  for (std::ptrdiff_t step = 0; step <= 2 * kNeighbours; ++step) {
    const std::ptrdiff_t index = low + (step % 2 == 0 ? step / 2 : -step / 2 - 1);
    if (index >= 0 && index < std::ssize(functions) && bytecode_of(functions[index]) == bytecode)
      return functions[index];
  }
  return 0;
}

Tagged Functions::scan_for_owner(Tagged bytecode) {
  std::deque<u64> chunks = recent_chunks_;
  move_to_front(chunks, bytecode / kChunkSize * kChunkSize);
  for (const u64 start : chunks) {
    const std::string chunk = heap_.chunk(start);
    for (u64 offset = 0; offset + kSharedData + sizeof(Tagged) <= chunk.size(); offset += sizeof(Tagged))
      if (load<Tagged>(&chunk[offset + kSharedData]) == bytecode &&
          bytecode_of(start + offset + 1) == bytecode)
        return start + offset + 1;
  }
  return 0;
}

Tagged Functions::search_for_owner(const Object& bytecode) {
  const std::string table = heap_.elements(bytecode.at(heap_.layout().bytecode_positions));
  const i32 start = position_at(heap_.layout(), table, kEntryOffset).offset;
  for (const std::shared_ptr<Script>& script : recent_)
    if (static_cast<u32>(start) < script->length)
      if (const Tagged shared = search_script(*script, bytecode.self, start)) return shared;
  return 0;
}

}  // namespace rootward::v8

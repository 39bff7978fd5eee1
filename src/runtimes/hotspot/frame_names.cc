#include "runtimes/hotspot/frame_names.h"

namespace rootward::hotspot {
namespace {

constexpr FrameKind kJavaKind{"java", FrameKind::managed};

// Of a method's name, which is copied, and of its line table, which is searched.
constexpr u64 kBytesPerWork = 256;

}  // namespace

FrameId FrameNames::entered(u64 address, u64 time) {
  const Method* method = methods_.find(address, time);
  if (method == nullptr || !target_.work(method->size() / kBytesPerWork)) return unknown_method();
  return add({methods_.line(*method, 0)}, kJavaKind);
}

bool FrameNames::is_bytecode_of(u64 method, u64 pointer, u64 time) {
  const Method* found = methods_.find(method, time);
  return found != nullptr && found->has_bytecode(pointer);
}

FrameId FrameNames::name_interpreted(u64 address, u64 bytecode, u64 time) {
  const Method* method = methods_.find(address, time);
  if (method == nullptr) return unknown_method();
  // While Java 8 collects garbage, frames hold an index in place of the pointer.
  if (layout_.version == 8 && bytecode < method->bytecode_size) bytecode += method->bytecodes;
  // The pointer is from the sample's instant, so it tells whether we read the right method.
  const bool is_native = method->bytecode_size == 0 && (bytecode == 0 || bytecode == method->bytecodes);
  if (!target_.work(method->size() / kBytesPerWork)) return unknown_method();
  if (!is_native && !method->has_bytecode(bytecode)) {
    // While Java 8 replaces a running frame, the pointer is to the compiled code that takes over.
    if (layout_.version != 8 || target_.value(bytecode + layout_.nmethod.method) != address)
      return unknown_method();
    FrameDescription::Line line = methods_.line(*method, 0);
    line.line = 0;
    return add({std::move(line)}, kJavaKind);
  }
  Interpreted& known = interpreted_[bytecode != 0 ? bytecode : address];
  if (known.method != method)
    known = {method, add({methods_.line(*method, is_native ? 0 : bytecode - method->bytecodes)}, kJavaKind)};
  return known.frame;
}

FrameId FrameNames::compiled(const Blob& blob, std::optional<DebugInfo::Record> record, u64 time) {
  const u64 key = pair_key(blob.serial, record ? record->scope_offset : 0);
  if (const FrameId* known = compiled_.find(key)) return *known;

  std::vector<Scope> scopes{{blob.method}};
  if (record) scopes = blob.debug.scopes_of(*record, layout_.version).outermost_first;
  // Data that we misread would hardly begin with the blob's own method.
  if (scopes.empty() || scopes[0].method != blob.method || !target_.work(scopes.size()))
    return unknown_method();
  std::vector<FrameDescription::Line> lines;
  for (const Scope& scope : scopes) {
    // A method lives as long as its code, so one that has replaced another is the right one here.
    const Method* method = methods_.find(scope.method, time);
    if (method == nullptr) method = methods_.find(scope.method, monotonic_now());
    if (method == nullptr || !target_.work(method->size() / kBytesPerWork)) return unknown_method();
    lines.push_back(methods_.line(*method, scope.bytecode_index));
  }
  if (!record) lines[0].line = 0;
  return compiled_[key] = add(std::move(lines), kJavaKind);
}

FrameId FrameNames::stub(const std::string& name) { return add({{name}}, FrameKind::jit); }

FrameId FrameNames::unknown_method() {
  if (!unknown_)
    unknown_ =
        host_.add_frame({.lines = {{"[unknown Java method]"}}, .kind = kJavaKind, .module_path = "[java]"});
  return *unknown_;
}

// A method is compiled several times, and one line has many bytecodes: all share a frame.
FrameId FrameNames::add(std::vector<FrameDescription::Line> lines, FrameKind kind) {
  std::string text;
  for (const FrameDescription::Line& line : lines) {
    text.append(line.function).append(1, '\0').append(line.file).append(1, '\0');
    text.append(line.variant).append(1, '\0');
    append_raw(text, line.line);
  }
  if (const auto known = by_text_.find(text); known != by_text_.end()) return known->second;
  if (!target_.keep(2 * text.size())) return unknown_method();
  return by_text_[std::move(text)] =
             host_.add_frame({.lines = std::move(lines), .kind = kind, .module_path = "[java]"});
}

}  // namespace rootward::hotspot

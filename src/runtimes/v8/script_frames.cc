#include "runtimes/v8/script_frames.h"

#include "runtimes/v8/code_names.h"

namespace rootward::v8 {
namespace {

constexpr const char* kNoScript = "[javascript]";

}  // namespace

FrameSlots::FrameSlots(const Memory& memory, u64 fp, u64 sp, Arch arch) {
  // On aarch64 ten saved registers lie between the frame record and the arguments.
  memory.read(fp + (arch == Arch::aarch64 ? 96 : 32), ninth_argument);
  for (u64* slot : {&context, &closure, &argument_count, &bytecode, &bytecode_offset, &feedback}) {
    fp -= sizeof(u64);
    if (fp < sp || !memory.read(fp, *slot)) break;
  }
}

bool FrameSlots::may_hold_bytecode() const {
  return is_object(context) && is_object(closure) && argument_count >> 32 == 0 && is_object(bytecode);
}

void ScriptFrames::begin(u64 time, i32 tid) {
  constexpr u64 kMostBytes = 128 << 20;
  constexpr u64 kWalksPerCheck = 256;
  time_ = time;
  tid_ = tid;
  index_ = nullptr;
  if (++walks_ % kWalksPerCheck != 0) return;
  u64 kept = 0;
  for (const auto& [thread, index] : threads_) kept += (64 << 10) + index.bytes_kept();
  for (const auto& [script, map] : maps_) kept += script.first.size() + (map != nullptr ? map->bytes() : 0);
  if (kept <= kMostBytes) return;
  threads_.clear();
  maps_.clear();
}

CodeIndex& ScriptFrames::index() {
  if (index_ == nullptr) index_ = &threads_.try_emplace(tid_, heap_).first->second;
  return *index_;
}

FrameClues ScriptFrames::clues_in(const FrameSlots& slots) const {
  if (is_webassembly(slots)) return {.wasm_instance = slots.closure};
  return {slots.closure, {slots.bytecode_offset, slots.feedback}, 0, slots.ninth_argument};
}

const SourceMap* ScriptFrames::map_of(const Script& script) {
  if (script.map_url.empty()) return nullptr;
  const auto [known, is_new] = maps_.try_emplace({script.name, script.length});
  if (is_new) known->second = SourceMap::beside(script, host_.pid(), heap_.budget());
  return known->second.get();
}

FrameDescription::Line ScriptFrames::describe(const Code::Activation& activation) {
  const ScriptFunction& function = *activation.function;
  const Script& script = *function.script;
  const bool is_inside = activation.position >= function.start && activation.position <= function.end;
  const i32 position = is_inside ? activation.position : -1;
  const SourceMap* map = map_of(script);
  const auto start = map != nullptr ? map->find(script, function.start) : std::nullopt;
  if (!start)
    return {
        function.name.empty() ? anonymous_name(script.name, script.line_of(function.start)) : function.name,
        script.name, script.line_of(position)};

  // A function starts at its parameters, so a minifier's map has the original name just before them.
  const bool has_own_name = !function.name.empty() && !function.has_inferred_name;
  const std::string_view original =
      has_own_name ? map->name_before(script, function.start, function.name) : "";
  const std::string_view name = original.empty() ? std::string_view(function.name) : original;
  const auto place = map->find(script, position).value_or(SourceMap::Location{start->file, 0, ""});
  return {.function = name.empty() ? anonymous_name(start->file, start->line) : std::string(name),
          .file = std::string(place.file),
          .line = place.line,
          .defined_in = std::string(start->file)};
}

std::optional<FrameId> ScriptFrames::frame_in(KnownCode& known, i64 offset, bool is_return) {
  const u64 key = pair_key(static_cast<u32>(offset), is_return ? 1 : 0);
  if (const FrameId* frame = known.frames.find(key)) return *frame;
  if (!heap_.budget().work(known.code.bytes() / 256)) return std::nullopt;
  FrameDescription frame{.lines = {}, .kind = kJavaScriptKind};
  u64 bytes = 0;
  for (const Code::Activation& activation : known.code.activations_at(heap_.layout(), offset, is_return)) {
    const FrameDescription::Line& line = frame.lines.emplace_back(describe(activation));
    bytes += sizeof line + line.function.size() + line.file.size();
    if (!heap_.budget().work(1 + bytes / 1024)) return std::nullopt;
  }
  if (frame.lines.empty() || !heap_.budget().keep(bytes)) return std::nullopt;
  frame.module_path = frame.lines[0].defined_in.value_or(frame.lines[0].file);
  return known.frames[key] = host_.add_frame(std::move(frame));
}

FrameId ScriptFrames::frame_for_label(KnownCode& known) {
  const auto [frame, is_new] = known.frames.insert(0);
  if (!is_new) return *frame;
  const Code& code = known.code;
  return *frame = host_.add_frame({.lines = {{code.label, code.url}},
                                   .kind = FrameKind::jit,
                                   .module_path = code.url.empty() ? kNoScript : code.url});
}

std::optional<FrameId> ScriptFrames::interpreted(const FrameSlots& slots) {
  KnownCode* known =
      slots.may_hold_bytecode() ? index().bytecode(slots.bytecode, clues_in(slots), time_) : nullptr;
  if (known == nullptr) return std::nullopt;
  // The frame's offset counts from the tagged pointer. One before all entries gives no line.
  const i64 offset = i64{small_integer(slots.bytecode_offset)} + 1 - heap_.layout().bytecode_start;
  const bool is_valid = static_cast<u32>(slots.bytecode_offset) == 0 && offset >= kEntryOffset &&
                        offset < static_cast<i64>(known->code.size);
  return frame_in(*known, is_valid ? offset : kEntryOffset - 1, false);
}

std::optional<FrameId> ScriptFrames::compiled(u64 address, bool is_return, const FrameSlots& slots) {
  const std::vector<u64>& wrappers = heap_.layout().wrapper_markers;
  if (std::ranges::find(wrappers, slots.context) != wrappers.end()) return stub();
  KnownCode* known = index().compiled(address - (is_return ? 1 : 0), clues_in(slots), time_);
  if (known == nullptr) return std::nullopt;
  if (!known->code.label.empty()) return frame_for_label(*known);
  if (known->code.kind == Code::regular_expression)
    return labelled(regular_expression_, "[regular expression]", FrameKind::jit);
  if (known->code.kind != Code::stub)
    return frame_in(*known, static_cast<i64>(address - known->code.start), is_return);
  // With --interpreted-frames-native-stack, each function has a copy of the interpreter's entry.
  return slots.may_hold_bytecode() ? interpreted(slots) : stub();
}

bool ScriptFrames::is_webassembly(const FrameSlots& slots) const {
  const std::vector<u64>& markers = heap_.layout().wasm_markers;
  return std::ranges::find(markers, slots.context) != markers.end();
}

FrameId ScriptFrames::labelled(std::optional<FrameId>& frame, const char* label, FrameKind kind) {
  if (!frame) frame = host_.add_frame({.lines = {{label}}, .kind = kind, .module_path = kNoScript});
  return *frame;
}

FrameId ScriptFrames::stub() { return labelled(stub_, "[V8 stub]", FrameKind::jit); }

FrameId ScriptFrames::unknown() {
  return labelled(unknown_, "[unknown JavaScript function]", kJavaScriptKind);
}

FrameId ScriptFrames::webassembly() {
  return labelled(webassembly_, "[unknown WebAssembly function]", FrameKind::jit);
}

}  // namespace rootward::v8

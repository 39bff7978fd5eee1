#include "runtimes/v8/code.h"

#include "base/byte_reader.h"
#include "runtimes/v8/frame_state.h"

namespace rootward::v8 {
namespace {

// Since V8 11 a Code object lies apart from its instructions, and the two point to each other.
constexpr u64 kStreamCode = 8;
constexpr u64 kCodeStream = 32;
constexpr u64 kCodeStart = 40;

constexpr u64 kInlinedFunctionCount = 1;
constexpr std::size_t kDeepestInlining = 64;

std::optional<CodeObject> code_object_at(Heap& heap, u64 address, Tagged map, Tagged second) {
  const Layout& layout = heap.layout();
  if (!is_object(map) || !is_object(second) || map >> 56 != 0 || second >> 56 != 0) return std::nullopt;
  const bool is_apart = layout.major >= 11;
  const Object object = heap.object(is_apart ? second : address + 1);
  if (object.type != layout.types.code || (is_apart && object.at(kCodeStream) != address + 1))
    return std::nullopt;
  return CodeObject{object, is_apart ? object.at(kCodeStart) : address + layout.code_header_size,
                    object.at<u32>(layout.code_size)};
}

u32 raw_kind(const Layout& layout, const CodeObject& found) {
  return found.object.at<u8>(layout.code_flags) & 15;
}

// V8 13 wraps a SharedFunctionInfo in an object that has nothing else.
Tagged unwrapped(Heap& heap, Tagged value) {
  const Object object = heap.object(without_weak_bit(value));
  return object.type == heap.layout().types.shared ? object.self : object.at(8);
}

}  // namespace

std::optional<CodeObject> find_code_object(Heap& heap, u64 address) {
  constexpr u64 kStep = 4096;
  constexpr u64 kLargestCode = 2 << 20;
  // The instructions are aligned, so a header of 16 bytes is not.
  constexpr u64 kHeaderAlignment = kCodeAlignment / 2;
  for (u64 end = address / kHeaderAlignment * kHeaderAlignment; address - end < kLargestCode;) {
    const u64 start = (end - 1) / kStep * kStep;
    const std::string page = heap.bytes(start, end - start);
    if (page.empty()) break;
    for (; end != start; end -= kHeaderAlignment) {
      const u64 header = end - kHeaderAlignment;
      const char* words = &page[header - start];
      if (auto found = code_object_at(heap, header, load<Tagged>(words), load<Tagged>(words + kStreamCode)))
        return address - found->start < found->size ? found : std::nullopt;
    }
  }
  return std::nullopt;
}

Code::Kind kind_of(const Layout& layout, const CodeObject& found) {
  const u32 regular_expression_kind = layout.major < 14 ? 3 : layout.baseline_kind - 7;
  const u32 kind = raw_kind(layout, found);
  if (kind == layout.baseline_kind) return Code::baseline;
  if (kind > layout.baseline_kind) return Code::optimised;
  return kind == regular_expression_kind ? Code::regular_expression : Code::stub;
}

Object bytecode_of_baseline(Heap& heap, const CodeObject& found) {
  const Object data = heap.object(found.object.at(heap.layout().code_data));
  return data.type == heap.layout().types.interpreter_data ? heap.object(data.at(8)) : data;
}

Tagged owner_of_optimised(Heap& heap, const CodeObject& found) {
  const Layout& layout = heap.layout();
  const Tagged data = found.object.at(layout.code_data);
  if (small_integer(heap.field(data, kLengthOffset)) <= static_cast<i32>(layout.deopt_inlinings)) return 0;
  return unwrapped(heap, heap.element(data, layout.deopt_shared));
}

// The code is called with a JSRegExp or, since V8 13, with its data. Of the data's first fields, one is the
// pattern and a later one the code or its wrapper.
std::optional<std::string> pattern_of(Heap& heap, const CodeObject& found, Tagged argument) {
  constexpr u64 kRegExpData = 24;
  constexpr u64 kLastCodeField = 80;
  const Layout& layout = heap.layout();
  Object data = heap.object(argument);
  if (data.type == layout.types.regular_expression) data = heap.object(data.at(kRegExpData));
  if (data.type == Object::kNoType) return std::nullopt;
  const Tagged code = layout.major == 12 ? found.object.at(layout.code_data + 16) : found.object.self;
  u64 pattern = 0;
  for (u64 offset = 16; offset <= kLastCodeField; offset += sizeof(Tagged)) {
    const Tagged field = data.at(offset);
    if (pattern == 0 && heap.object(field).is_string()) pattern = offset;
    if (pattern == 0 || (field != code && field != found.object.self)) continue;
    std::optional<std::string> text = heap.text(data.at(pattern));
    // Young objects move at any time.
    const Object again = heap.object(data.self);
    const bool is_still_there =
        again.type == data.type && again.at(pattern) == data.at(pattern) && again.at(offset) == field;
    return is_still_there ? text : std::nullopt;
  }
  return std::nullopt;
}

bool read_code_tables(Heap& heap, Functions& functions, const CodeObject& found, Code& code) {
  const Layout& layout = heap.layout();
  code.positions = heap.elements(found.object.at(layout.code_positions));
  if (code.kind == Code::baseline) {
    const Object bytecode = bytecode_of_baseline(heap, found);
    code.bytecodes =
        heap.bytes(bytecode.self - 1 + layout.bytecode_start, bytecode.at<u32>(kLengthOffset + 4));
    return true;
  }
  const Tagged data = found.object.at(layout.code_data);
  const Tagged literals = heap.element(data, layout.deopt_literals);
  const i32 count = small_integer(heap.element(data, kInlinedFunctionCount));
  for (i32 index = 0; index < count; ++index) {
    std::optional<ScriptFunction> function = functions.read(unwrapped(heap, heap.element(literals, index)));
    if (!function) return false;
    code.functions.push_back(std::move(*function));
  }
  if (layout.major >= 12 && raw_kind(layout, found) == layout.baseline_kind + 1)
    code.call_sites = CallSites(heap, found.start + found.size, data);
  const std::string calls = heap.elements(heap.element(data, layout.deopt_inlinings));
  for (ByteReader reader(as_bytes(calls)); reader.remaining() >= 16; reader.skip(4)) {
    const SourcePosition call(reader.read<u64>());
    code.inlined_calls.push_back({call, reader.read<u32>() + 1});  // A function inlined into itself has -1.
  }
  return true;
}

std::vector<Code::Activation> Code::activations_at(const Layout& layout, i64 offset, bool is_return) const {
  const ScriptFunction& own = functions.front();
  const i64 inside = offset - (is_return ? 1 : 0);
  if (kind != optimised) {
    const std::optional<i64> at =
        kind == baseline ? baseline_bytecode_at(layout, positions, bytecodes, inside) : offset;
    return {{&own, at ? position_at(layout, own.positions, *at).offset : -1}};
  }
  std::vector<Activation> found;
  if (is_return)
    for (const CallSites::Frame& frame : call_sites.frames_at(layout, offset)) {
      const auto function = std::ranges::find(functions, frame.shared, &ScriptFunction::shared);
      if (function == functions.end() || found.size() == kDeepestInlining) return {};
      found.push_back({&*function, position_at(layout, function->positions, frame.bytecode_offset).offset});
    }
  if (!found.empty()) return found;
  SourcePosition position = position_at(layout, positions, inside);
  // A call is listed before those that were inlined into it.
  for (std::size_t limit = inlined_calls.size(); position.inlining >= 0;) {
    if (static_cast<u32>(position.inlining) >= limit) return {};
    limit = position.inlining;
    const InlinedCall& call = inlined_calls[limit];
    if (call.function >= functions.size()) return {};
    found.push_back({&functions[call.function], position.offset});
    position = call.call;
  }
  found.push_back({&own, position.offset});
  std::reverse(found.begin(), found.end());
  return found;
}

bool Code::is_same_as(const Code& other) const {
  const auto is_same = [](const ScriptFunction& one, const ScriptFunction& two) {
    return one.is_same_as(two);
  };
  return kind == other.kind && start == other.start && size == other.size && positions == other.positions &&
         label == other.label && url == other.url && std::ranges::equal(functions, other.functions, is_same);
}

u64 Code::bytes() const {
  u64 sum = sizeof(Code) + positions.size() + bytecodes.size() + inlined_calls.size() * sizeof(InlinedCall) +
            call_sites.bytes() + label.size() + url.size();
  for (const ScriptFunction& each : functions) sum += sizeof each + each.name.size() + each.positions.size();
  return sum;
}

}  // namespace rootward::v8

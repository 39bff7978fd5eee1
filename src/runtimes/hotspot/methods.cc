#include "runtimes/hotspot/methods.h"

#include <algorithm>

#include "runtimes/hotspot/debug_info.h"

namespace rootward::hotspot {
namespace {

// Class files spell a character beyond U+FFFF as two surrogates of three bytes each.
void join_surrogates(std::string& text) {
  for (std::size_t at = text.find('\xed'); at != std::string::npos; at = text.find('\xed', at + 1)) {
    const auto byte = [&](std::size_t index) -> u32 { return field<u8>(text, at + index); };
    if ((byte(1) & 0xf0) != 0xa0 || byte(3) != 0xed || (byte(4) & 0xf0) != 0xb0 || byte(5) == 0) continue;
    const u32 high = ((byte(1) & 0xf) << 6 | (byte(2) & 0x3f)) + 0x40;
    text.replace(at, 5,
                 {static_cast<char>(0xf0 | high >> 8), static_cast<char>(0x80 | (high >> 2 & 0x3f)),
                  static_cast<char>(0x80 | (high & 3) << 4 | (byte(4) & 0xf))});
  }
}

}  // namespace

std::string java_name(std::string_view internal) {
  std::string name(internal.substr(0, internal.rfind("+0x")));
  std::replace(name.begin(), name.end(), '/', '.');
  join_surrogates(name);
  return name;
}

std::string java_parameters(std::string_view descriptor) {
  constexpr std::string_view kLetters = "BCDFIJSZ";
  constexpr std::string_view kPrimitives[] = {"byte", "char", "double", "float",
                                              "int",  "long", "short",  "boolean"};
  if (!descriptor.starts_with('(')) return {};
  std::string text = "(";
  for (std::size_t at = 1; at < descriptor.size() && descriptor[at] != ')';) {
    const std::size_t type = descriptor.find_first_not_of('[', at);
    if (type == descriptor.npos) return {};
    const std::size_t end = descriptor[type] == 'L' ? descriptor.find(';', type) : type;
    const std::size_t primitive = kLetters.find(descriptor[type]);
    if (end == descriptor.npos || (end == type && primitive == kLetters.npos)) return {};
    if (at > 1) text += ", ";
    text += end == type ? std::string(kPrimitives[primitive])
                        : java_name(descriptor.substr(type + 1, end - type - 1));
    for (; at < type; ++at) text += "[]";
    at = end + 1;
  }
  return text + ')';
}

const Method* Methods::find(u64 address, u64 time) {
  Method** cached = by_address_.find(address);
  Method* method = cached != nullptr ? *cached : nullptr;
  // An agent that redefines a class frees its methods too, and no counter tells of that.
  constexpr u64 kLongestTrust = 500'000'000;
  if (method != nullptr && time > method->known_until && time - method->read_for < kLongestTrust)
    method->known_until = std::max(method->known_until, unloads_.quiet_until(method->read_for, time));
  if (method == nullptr || time > method->known_until) {
    const u64 now = std::max(monotonic_now(), time);
    std::optional<Method> found = read(address, time);
    const bool may_have_left =
        method != nullptr && method->is_fleeting && unloads_.last_possible_unloading() > method->known_until;
    // Another may have come and gone in its place.
    if (!found && may_have_left) return nullptr;
    // If nothing has taken its place, or the JVM has exited, the sample met the method that we know.
    if (found && (method == nullptr || may_have_left || found->name != method->name ||
                  found->parameters != method->parameters || found->bytecodes != method->bytecodes ||
                  found->bytecode_size != method->bytecode_size || found->line_table != method->line_table)) {
      if (!target_.keep(found->size())) return nullptr;
      // One that we meet for the first time may have taken the place of one that we never met.
      found->known_from = method != nullptr    ? monotonic_now()
                          : found->is_fleeting ? unloads_.last_possible_unloading()
                                               : unloads_.last_unloading();
      found->is_fleeting |= method != nullptr;
      method = by_address_[address] = &methods_.emplace_back(std::move(*found));
    }
    if (method == nullptr) return nullptr;
    method->known_until = now;
    method->read_for = time;
  }
  return method->holds_at(time) ? method : nullptr;
}

FrameDescription::Line Methods::line(const Method& method, u32 bytecode_index) const {
  return {method.name, method.file, line_of_bytecode(method.line_table, bytecode_index, layout_.version),
          method.parameters};
}

std::optional<Method> Methods::read(u64 address, u64 time) {
  constexpr u64 kUsualSize = 512;
  const auto& fields = layout_.const_method;
  const u64 const_method = target_.value(address + layout_.method.const_method);
  const std::string start = target_.up_to(const_method, kUsualSize);
  const u64 pool = field<u64>(start, fields.constants);
  if (pool == 0) return std::nullopt;
  const std::string name = pool_symbol(pool, field<u16>(start, fields.name_index));
  if (name.empty()) return std::nullopt;
  const Class& holder = class_of(pool, time);
  if (holder.internal_name.empty()) return std::nullopt;

  Method method{.address = address,
                .bytecodes = const_method + fields.size,
                .bytecode_size = field<u16>(start, fields.code_size),
                .name = holder.name + '.' + java_name(name),
                .parameters = java_parameters(pool_symbol(pool, field<u16>(start, fields.signature_index))),
                .file = holder.file,
                .is_fleeting = holder.is_hidden};
  // The line table follows the bytecodes, and ends itself.
  const u64 table = fields.size + method.bytecode_size;
  const u64 end = std::min<u64>(field<u32>(start, fields.words) * sizeof(u64), table + 0x10000);
  if ((field<u16>(start, fields.flags) & fields.line_table_flag) != 0 && table < end)
    method.line_table = end <= start.size() ? start.substr(table, end - table)
                                            : target_.exactly(const_method + table, end - table);
  return method;
}

const Methods::Class& Methods::class_of(u64 pool, u64 time) {
  Class& known = by_pool_[pool];
  if (known.read_at != 0 && time <= known.read_at && unloads_.last_unloading() < known.read_at) return known;
  known.read_at = monotonic_now();
  const std::string header = target_.exactly(pool, layout_.pool.size);
  const u64 klass = field<u64>(header, layout_.pool.holder);
  std::string name = symbol(target_.value(klass + layout_.klass.name));
  if (name == known.internal_name) return known;

  known.name = java_name(name);
  known.is_hidden =
      layout_.klass.anonymous_flag != 0
          ? (target_.value<u16>(klass + layout_.klass.flags) & layout_.klass.anonymous_flag) != 0
          : name.find("+0x") != std::string::npos;
  const auto& source = layout_.source_file;
  known.file = pool_symbol(
      pool, source.is_in_class ? target_.value<u16>(klass + source.index) : field<u16>(header, source.index));
  if (!known.file.empty()) known.file.insert(0, name, 0, name.rfind('/') + 1);
  join_surrogates(known.file);
  known.internal_name = std::move(name);
  if (!target_.keep(2 * known.name.size() + known.file.size())) known = {};
  return known;
}

std::string Methods::symbol(u64 address) const {
  constexpr u64 kUsualSize = 128;
  const u64 body = layout_.symbol.body;
  const std::string start = target_.up_to(address, kUsualSize);
  const u64 length = field<u16>(start, layout_.symbol.length);
  std::string text = body <= start.size() && length <= start.size() - body
                         ? start.substr(body, length)
                         : target_.exactly(address + body, length);
  // No name holds a zero byte, while freed memory mostly does.
  if (text.find('\0') != std::string::npos) text.clear();
  return text;
}

std::string Methods::pool_symbol(u64 pool, u16 index) const {
  return index == 0 ? "" : symbol(target_.value(pool + layout_.pool.size + index * sizeof(u64)));
}

}  // namespace rootward::hotspot

#include "collectors/trace/hit.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "collectors/trace/constants.h"

namespace rootward::trace {
namespace {

constexpr i64 kLargestErrno = 4095;

// A register's upper bytes hold anything.
u64 narrowed(u64 word, const Parameter& parameter) {
  if (parameter.size == 0 || parameter.size >= sizeof word) return word;
  const unsigned spare = 64 - 8 * parameter.size;
  return parameter.shape == Shape::integer ? static_cast<u64>(static_cast<i64>(word << spare) >> spare)
                                           : word << spare >> spare;
}

u64 number_in(Bytes bytes, const Parameter& parameter) {
  u64 word = 0;
  std::copy_n(bytes.begin(), std::min<std::size_t>(bytes.size(), parameter.size),
              reinterpret_cast<u8*>(&word));
  return narrowed(word, parameter);
}

Field number_field(u64 number, const Parameter& parameter) {
  Field field{parameter.name, Field::symbol, number};
  if (parameter.shape == Shape::integer)
    return {field.name, Field::integer, number, std::to_string(static_cast<i64>(number))};
  if (parameter.shape == Shape::natural) return {field.name, Field::natural, number, std::to_string(number)};
  if (parameter.shape == Shape::named)
    field.content = parameter.constants->spell(number);
  else if (parameter.shape == Shape::octal)
    field.content = fmt::format("{:#o}", number);
  else
    field.content = number != 0 ? fmt::format("{:#x}", number) : parameter.shape == Shape::hex ? "0" : "NULL";
  // A descriptor is a number, whether or not it could have been AT_FDCWD.
  if (parameter.shape == Shape::named && field.content == std::to_string(static_cast<i32>(number)))
    return {field.name, Field::integer, static_cast<u64>(i64{static_cast<i32>(number)}), field.content};
  return field;
}

std::string up_to_nul(Bytes bytes) {
  return std::string(as_text(bytes).substr(0, as_text(bytes).find('\0')));
}

Field array_field(Bytes bytes, const Parameter& element) {
  Field field{element.name, Field::numbers};
  for (std::size_t at = 0; at + element.size <= bytes.size(); at += element.size) {
    const u64 number = number_in(bytes.subspan(at), element);
    field.items.push_back(element.shape == Shape::integer ? std::to_string(static_cast<i64>(number))
                                                          : std::to_string(number));
  }
  return field;
}

// "127.0.0.1:80", "[::1]:80", or a path; an abstract socket's starts with @.
std::string socket_address_text(Bytes bytes) {
  ByteReader in(bytes);
  const auto family = in.read<u16>();
  if (family == AF_UNIX)
    return as_text(in.rest()).starts_with('\0') ? "@" + up_to_nul(in.rest().subspan(1))
                                                : up_to_nul(in.rest());
  const u16 port = ntohs(in.read<u16>());
  in.skip(family == AF_INET6 ? sizeof(u32) : 0);
  const Bytes address = in.take(family == AF_INET6 ? sizeof(in6_addr) : sizeof(in_addr));
  char text[INET6_ADDRSTRLEN];
  if (!in.ok() || ::inet_ntop(family, address.data(), text, sizeof text) == nullptr)
    return find_constants("family")->spell(family);
  return family == AF_INET6 ? fmt::format("[{}]:{}", text, port) : fmt::format("{}:{}", text, port);
}

Field strings_field(std::string_view name, const std::vector<Bytes>& pieces) {
  Field field{.name = name, .type = Field::texts, .is_cut = pieces.size() > RW_MOST_STRINGS};
  for (const Bytes piece : pieces) {
    // The list ends early at a string that was not in memory.
    field.is_cut = field.is_cut || piece.empty();
    if (piece.empty() || field.items.size() == RW_MOST_STRINGS) break;
    field.items.push_back(up_to_nul(piece));
  }
  return field;
}

// `length` is that of all of a buffer. What could not be read is shown as its address.
Field pointed_field(u64 address, const Parameter& parameter, const std::vector<Bytes>& pieces, u64 length) {
  const std::string_view name = parameter.name;
  if (pieces.empty()) return number_field(address, parameter);
  if (parameter.shape == Shape::strings) return strings_field(name, pieces);
  const Bytes bytes = pieces.front();
  if ((parameter.shape == Shape::input || parameter.shape == Shape::output) &&
      (!bytes.empty() || length == 0))
    return {name, Field::text, 0, std::string(as_text(bytes)), {}, length > bytes.size()};
  if (bytes.empty()) return number_field(address, parameter);
  if (parameter.shape == Shape::string)
    return {name, Field::text, 0, up_to_nul(bytes), {}, bytes.size() == RW_MOST_TEXT};
  if (parameter.shape == Shape::socket_address) return {name, Field::text, 0, socket_address_text(bytes)};
  if (parameter.shape == Shape::descriptor_pair) {
    Field pair = array_field(bytes, {"", Shape::integer, sizeof(int)});
    pair.name = name;
    return pair;
  }
  ByteReader in(bytes);
  const i64 seconds = in.read<i64>();
  return {name, Field::symbol, 0, fmt::format("{}.{:09}s", seconds, in.read<i64>())};
}

Bytes field_bytes(Bytes record, const Parameter::RecordField& place) {
  ByteReader in(record);
  in.seek(place.offset);
  if (place.layout == Parameter::RecordField::scalar || place.layout == Parameter::RecordField::array)
    return in.take(place.size);
  const u32 location = in.read<u32>();
  in.seek((location & 0xffff) + (place.layout == Parameter::RecordField::relative ? in.position() : 0));
  return in.take(location >> 16);
}

Field record_field(Bytes record, const Parameter& parameter) {
  const Bytes bytes = field_bytes(record, parameter.record_field);
  if (parameter.record_field.layout == Parameter::RecordField::scalar)
    return number_field(number_in(bytes, parameter), parameter);
  if (parameter.shape == Shape::string) return {parameter.name, Field::text, 0, up_to_nul(bytes)};
  return array_field(bytes, parameter);
}

Bytes first_or_none(const std::vector<Bytes>& pieces) { return pieces.empty() ? Bytes{} : pieces.front(); }

}  // namespace

void add_detail(u32 slot, Bytes content, std::vector<u8>& details) {
  std::string piece;
  append_raw(piece, rw_detail{slot, static_cast<u32>(content.size())});
  piece.append(as_text(content));
  details.insert(details.end(), piece.begin(), piece.end());
}

std::vector<Bytes> find_details(u32 slot, Bytes details) {
  std::vector<Bytes> found;
  for (ByteReader in(details); !in.at_end();) {
    const bool is_wanted = in.read<u32>() == slot;
    const Bytes content = in.take(in.read<u32>());
    if (is_wanted && in.ok()) found.push_back(content);
  }
  return found;
}

std::vector<Bytes> Hit::pieces(u32 slot) const {
  std::vector<Bytes> late = find_details(slot, late_details);
  if (!first_or_none(late).empty()) return late;
  std::vector<Bytes> early = find_details(slot, details);
  return early.empty() ? late : early;
}

rw_arguments Hit::arguments() const {
  const Bytes bytes = first_or_none(find_details(RW_ARGUMENTS_SLOT, details));
  return bytes.size() == sizeof(rw_arguments) ? load<rw_arguments>(bytes.data()) : rw_arguments{};
}

std::vector<Field> Hit::fields() const {
  std::vector<Field> fields;
  if (event->origin == Origin::tracepoint) {
    const Bytes record = first_or_none(pieces(RW_RECORD_SLOT));
    for (const Parameter& parameter : event->parameters) fields.push_back(record_field(record, parameter));
    return fields;
  }
  if (find_details(RW_ARGUMENTS_SLOT, details).empty()) return fields;
  const rw_arguments given = arguments();
  for (u32 i = 0; i < event->parameters.size(); ++i) {
    const Parameter& parameter = event->parameters[i];
    if (!parameter.is_shown) continue;
    const u64 length = parameter.shape == Shape::input ? given.words[i + 1] : result.value_or(0);
    fields.push_back(parameter.shape < Shape::string
                         ? number_field(narrowed(given.words[i], parameter), parameter)
                         : pointed_field(given.words[i], parameter, pieces(i), length));
  }
  return fields;
}

std::optional<Field> Hit::result_field() const {
  if (!result || event->result->size == 0) return std::nullopt;
  if (error() != 0 && event->origin == Origin::syscall) return Field{"retval", Field::integer, ~u64{0}, "-1"};
  return number_field(narrowed(*result, *event->result), *event->result);
}

int Hit::error() const {
  if (!result || event->result->size == 0) return 0;
  const auto number = static_cast<i64>(narrowed(*result, *event->result));
  return number < 0 && number >= -kLargestErrno ? static_cast<int>(-number) : 0;
}

std::optional<u64> Hit::duration() const {
  if (!result || (sample.flags & Sample::start_unseen) != 0) return std::nullopt;
  return end_time - sample.time;
}

i64 Hit::value() const {
  if (event->factors.empty()) return event->is_call() ? static_cast<i64>(end_time - sample.time) : 1;
  u64 product = 1;
  for (const u32 factor : event->factors) {
    const Parameter& parameter = factor == TracedEvent::kResult ? *event->result : event->parameters[factor];
    const u64 number =
        factor == TracedEvent::kResult ? narrowed(result.value_or(0), parameter)
        : event->origin == Origin::tracepoint
            ? number_in(field_bytes(first_or_none(pieces(RW_RECORD_SLOT)), parameter.record_field), parameter)
            : narrowed(arguments().words[factor], parameter);
    if (__builtin_mul_overflow(product, number, &product)) return 0;
  }
  // An error, or a request that can only fail, is no quantity.
  return std::max<i64>(static_cast<i64>(product), 0);
}

}  // namespace rootward::trace

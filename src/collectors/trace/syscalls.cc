#include "collectors/trace/syscalls.h"

#include <algorithm>

#include "base/text.h"
#include "capture/processor.h"
#include "collectors/trace/constants.h"
#include "collectors/trace/syscall_numbers.h"
#include "collectors/trace/syscall_signatures.h"

namespace rootward::trace {
namespace {

constexpr std::string_view kUnnamedSyscall = "syscall_";
constexpr u32 kLikelySyscalls = 512;

struct SignatureType {
  std::string_view key;
  Shape shape;
  u8 size = 8;
};

constexpr SignatureType kSignatureTypes[] = {
    {"d", Shape::integer, 4},       {"l", Shape::integer},
    {"u", Shape::natural},          {"x", Shape::hex},
    {"f", Shape::hex, 4},           {"o", Shape::octal, 4},
    {"s", Shape::string},           {"argv", Shape::strings},
    {"in", Shape::input},           {"out", Shape::output},
    {"time", Shape::timespec},      {"sockaddr", Shape::socket_address},
    {"fds", Shape::descriptor_pair}};

using TextByName = std::map<std::string_view, std::string_view>;

TextByName signatures_by_name() {
  TextByName signatures;
  for (const std::string_view line : split(kSignatures, '\n'))
    for (std::string_view call : split(line, ';'))
      for (const std::string_view name : split(take_word(call), '/')) signatures[name] = call;
  return signatures;
}

TextByName usual_types_by_name() {
  TextByName types;
  for (const std::string_view pair : split(kUsualTypes, ' '))
    types[pair.substr(0, pair.find(':'))] = pair.substr(pair.find(':') + 1);
  return types;
}

Parameter signature_parameter(std::string_view word) {
  static const TextByName usual = usual_types_by_name();
  const std::size_t colon = word.find(':');
  const std::string_view type = colon != std::string_view::npos ? word.substr(colon + 1)
                                : usual.contains(word)          ? usual.at(word)
                                                                : "x";
  const std::string name(word.substr(0, colon));
  for (const SignatureType& known : kSignatureTypes)
    if (known.key == type) return {name, known.shape, known.size};
  return {name, Shape::named, 4, find_constants(type)};
}

std::optional<u32> syscall_number(std::string_view name) {
  for (const SyscallNumber& known : syscall_numbers())
    if (known.name == name) return known.number;
  const auto number =
      name.starts_with(kUnnamedSyscall) ? parse_unsigned(name.substr(kUnnamedSyscall.size())) : std::nullopt;
  return number ? std::optional<u32>(std::min<u64>(*number, RW_SYSCALLS)) : std::nullopt;
}

}  // namespace

std::vector<std::string> syscall_names(bool with_unnamed) {
  std::vector<std::string> names;
  u32 next = 0;
  for (const auto& [name, number] : syscall_numbers()) {
    if (!host::is_trampoline_syscall(number)) names.emplace_back(name);
    next = std::max(next, number + 1);
  }
  for (; with_unnamed && next < kLikelySyscalls; ++next)
    names.push_back(std::string(kUnnamedSyscall) + std::to_string(next));
  return names;
}

std::optional<TracedEvent> describe_syscall(std::string_view name) {
  static const TextByName signatures = signatures_by_name();
  const u32 number = syscall_number(name).value_or(RW_SYSCALLS);
  if (number >= RW_SYSCALLS) return std::nullopt;
  TracedEvent event{
      .name = std::string(name), .number = number, .result = Parameter{"retval", Shape::integer}};
  const auto signature = signatures.find(name);
  for (const std::string_view word :
       split(signature != signatures.end() ? signature->second : "arg0 arg1 arg2 arg3 arg4 arg5", ' ')) {
    if (word == "=x") {
      event.result->shape = Shape::hex;
      break;
    }
    const rw_operand operand = host::argument(host::Convention::syscall, event.parameters.size());
    event.parameters.emplace_back(signature_parameter(word)).operand = operand;
  }
  return event;
}

bool replaces_registers(const TracedEvent& syscall) {
  return syscall.name == "execve" || syscall.name == "execveat" || syscall.name == "rt_sigreturn";
}

bool never_returns(const TracedEvent& syscall) {
  return syscall.name == "exit" || syscall.name == "exit_group";
}

}  // namespace rootward::trace

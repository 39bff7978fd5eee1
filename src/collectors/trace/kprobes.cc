#include "collectors/trace/kprobes.h"

#include <bpf/btf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "capture/processor.h"
#include "collectors/trace/matching.h"
#include "os/perf_event.h"

namespace rootward::trace {
namespace {

// Each is a descriptor, and takes the kernel tens of milliseconds to remove.
constexpr std::size_t kMostKprobes = 1000;

Result<u32> kprobe_event_type() {
  const Result<std::string> text = read_file("/sys/bus/event_source/devices/kprobe/type");
  if (const auto type = text ? parse_unsigned(trim(*text)) : std::nullopt) return static_cast<u32>(*type);
  return Error{"this kernel has no kprobes",
               "Use a kernel that is built with CONFIG_KPROBE_EVENTS, or a tracepoint near the function: "
               "'rootward list' shows them."};
}

Error unknown_kernel_function(const std::string& function, const std::vector<std::string>& names) {
  return unknown_name(
      "the kernel has no function '" + function + "'", function, names,
      "It may be inlined, or in a module that is not loaded. \"rootward list 'kprobe:*'\" shows "
      "the others.");
}

// Nothing for a type that no one register holds.
std::optional<Parameter> typed_parameter(const btf* types, u32 id, std::string name) {
  const auto resolved = [&](u32 type) {
    return btf__type_by_id(types, std::max(0, btf__resolve_type(types, type)));
  };
  const btf_type* type = resolved(id);
  if (btf_is_ptr(type)) {
    const btf_type* target = resolved(type->type);
    const bool is_string = btf_is_const(btf__type_by_id(types, type->type)) && btf_is_int(target) &&
                           std::string_view(btf__name_by_offset(types, target->name_off)) == "char";
    return Parameter{std::move(name), is_string ? Shape::string : Shape::hex};
  }
  if (btf_is_void(type) || type->size > sizeof(u64)) return std::nullopt;
  const bool is_signed =
      btf_is_enum(type) || (btf_is_int(type) && (btf_int_encoding(type) & BTF_INT_SIGNED) != 0);
  // An unsigned long is most often an address or flags.
  const std::string_view declared = btf__name_by_offset(types, btf__type_by_id(types, id)->name_off);
  const Shape shape = is_signed                                                        ? Shape::integer
                      : declared == "long unsigned int" || declared == "unsigned long" ? Shape::hex
                                                                                       : Shape::natural;
  return Parameter{std::move(name), shape, static_cast<u8>(type->size)};
}

void add_prototype(const btf* types, TracedEvent& event) {
  const int id = types != nullptr ? btf__find_by_name_kind(types, event.place.c_str(), BTF_KIND_FUNC) : 0;
  if (id <= 0) return;
  const btf_type* prototype = btf__type_by_id(types, btf__type_by_id(types, id)->type);
  for (std::size_t i = 0; i < std::min<std::size_t>(btf_vlen(prototype), host::kRegisterArguments); ++i) {
    const btf_param& declared = btf_params(prototype)[i];
    auto parameter = typed_parameter(types, declared.type, btf__name_by_offset(types, declared.name_off));
    if (!parameter) break;
    event.parameters.emplace_back(std::move(*parameter)).operand = host::argument(host::Convention::c, i);
  }
  if (!event.result) return;
  // Size 0 stands for void.
  event.result =
      typed_parameter(types, prototype->type, "retval").value_or(Parameter{"retval", Shape::hex, 0});
  if (event.result->shape == Shape::string) event.result->shape = Shape::hex;
}

}  // namespace

Result<std::vector<std::string>> kernel_function_names() {
  RW_TRY(kprobe_event_type());
  RW_ASSIGN(const std::string symbols, read_file("/proc/kallsyms"));
  std::vector<std::string> names;
  for (std::string_view line : split(symbols, '\n')) {
    take_word(line);
    const bool is_code = take_word(line).find_first_of("tTwW") == 0;
    const std::string_view name = take_word(line);
    if (is_code && !name.starts_with("__pfx_") && name.find(".cold") == name.npos && trim(line) != "[bpf]")
      names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<TracedEvents> find_kprobes(const std::string& function, bool at_return) {
  RW_TRY(kprobe_event_type());
  const std::size_t plus = std::min(function.find('+'), function.size());
  const std::string suffix = function.substr(plus);
  const auto offset = suffix.empty()              ? 0
                      : suffix.starts_with("+0x") ? parse_unsigned(suffix.substr(3), 16)
                                                  : parse_unsigned(suffix.substr(1));
  if (!offset || (*offset != 0 && at_return))
    return usage_error("'" + function + "' is no place for this probe",
                       "Write kprobe:FUNCTION, kprobe:FUNCTION+OFFSET or kretprobe:FUNCTION.");
  std::vector<std::string> names{function.substr(0, plus)};
  if (is_glob(function)) {
    RW_ASSIGN(const std::vector<std::string> all, kernel_function_names());
    names = matching(names.front(), all);
    if (names.empty()) return unknown_kernel_function(function, all);
  }
  if (names.size() > kMostKprobes)
    return usage_error(fmt::format("'{}' matches {} kernel functions", function, with_commas(names.size())),
                       fmt::format("Choose at most {}.", with_commas(kMostKprobes)));

  const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_vmlinux_btf(), btf__free);
  TracedEvents events;
  for (const std::string& name : names) {
    TracedEvent event{.name = fmt::format("k{}probe:{}{}", at_return ? "ret" : "", name, suffix),
                      .origin = Origin::kprobe,
                      .place = name,
                      .offset = *offset};
    if (at_return) event.result = Parameter{"retval"};
    if (*offset == 0) add_prototype(types.get(), event);
    events.push_back(std::move(event));
  }
  return events;
}

Result<perf_event_attr> kprobe_attribute(const TracedEvent& event, bool at_return) {
  RW_ASSIGN(const u32 type, kprobe_event_type());
  perf_event_attr attribute = base_attribute(type, at_return ? 1 : 0);
  attribute.kprobe_func = reinterpret_cast<u64>(event.place.c_str());
  attribute.probe_offset = event.offset;
  return attribute;
}

Error explain_kprobe_failure(const TracedEvent& event, int code) {
  const std::string what = "cannot set " + event.name;
  if (code == EPERM || code == EACCES)
    return system_error(what, code,
                        "Kprobes need root or CAP_SYS_ADMIN, and a kernel that is not locked down.");
  if (const auto names = kernel_function_names();
      names && !std::binary_search(names->begin(), names->end(), event.place))
    return unknown_kernel_function(event.place, *names);
  if (code == EADDRNOTAVAIL)
    return {what + ": several functions have that name", "Probe one of their callers."};
  if (code == EILSEQ) return {what + ": no instruction starts there", "Choose another offset."};
  return system_error(what, code, "The kernel bars probes from some of its functions; try a caller.");
}

}  // namespace rootward::trace

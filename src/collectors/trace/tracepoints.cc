#include "collectors/trace/tracepoints.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "base/text.h"

namespace rootward::trace {
namespace {

Parameter field_parameter(const tep_format_field& field) {
  using RecordField = Parameter::RecordField;
  const auto has = [&](unsigned long flag) { return (field.flags & flag) != 0; };
  const bool is_array = has(TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);
  const unsigned element = is_array ? field.elementsize : field.size;
  const bool is_number = std::has_single_bit(element) && element <= sizeof(u64);
  const std::string_view type = field.type;

  Parameter parameter{field.name, has(TEP_FIELD_IS_SIGNED) ? Shape::integer : Shape::natural,
                      static_cast<u8>(is_number ? element : 1)};
  if (has(TEP_FIELD_IS_POINTER) || !is_number) parameter.shape = Shape::hex;
  // libtraceevent takes arrays of u8, such as IP addresses, for strings too.
  if (is_array && element == 1 && type.find("char") != type.npos && type.find("unsigned") == type.npos)
    parameter.shape = Shape::string;
  parameter.record_field = {static_cast<u32>(field.offset), static_cast<u32>(field.size),
                            has(TEP_FIELD_IS_RELATIVE)  ? RecordField::relative
                            : has(TEP_FIELD_IS_DYNAMIC) ? RecordField::dynamic
                            : is_array || !is_number    ? RecordField::array
                                                        : RecordField::scalar};
  return parameter;
}

}  // namespace

Result<Tracefs> Tracefs::open() {
  for (const std::string folder : {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"})
    if (::access((folder + "/available_events").c_str(), R_OK) == 0)
      return Tracefs(UniqueFd(::open(folder.c_str(), O_PATH | O_CLOEXEC)));
  const UniqueFd context(::fsopen("tracefs", FSOPEN_CLOEXEC));
  if (context && ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0)
    if (UniqueFd root(::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)); root)
      return Tracefs(std::move(root));
  if (errno == ENODEV)
    return Error{"this kernel has no tracepoints", "Use one that is built with CONFIG_EVENT_TRACING."};
  return system_error("tracepoints need tracefs, which can be neither read nor mounted", errno,
                      "Run under sudo, or make /sys/kernel/tracing readable. System calls and uprobes do "
                      "without it.");
}

Result<std::string> Tracefs::read(const std::string& path) const {
  return read_file(fmt::format("/proc/self/fd/{}/{}", root_.get(), path));
}

Result<std::vector<std::string>> Tracefs::names() const {
  RW_ASSIGN(const std::string text, read("available_events"));
  const std::vector<std::string_view> lines = split(text, '\n');
  std::vector<std::string> names(lines.begin(), lines.end());
  std::sort(names.begin(), names.end());
  return names;
}

Result<TracedEvent> Tracefs::describe(const std::string& name) const {
  std::string folder = name;
  std::replace(folder.begin(), folder.end(), ':', '/');
  RW_ASSIGN(const std::string format, read("events/" + folder + "/format"));
  return parse_tracepoint(name, format);
}

Result<TracedEvent> parse_tracepoint(const std::string& name, std::string_view format) {
  // Only the fields matter, and libtraceevent cannot parse every kernel's way of printing them.
  const std::string fields = std::string(format.substr(0, format.find("print fmt:"))) + "print fmt: \"\"\n";
  tep_set_loglevel(TEP_LOG_NONE);
  const std::unique_ptr<tep_handle, decltype(&tep_free)> parser(tep_alloc(), tep_free);
  tep_set_long_size(parser.get(), sizeof(long));
  tep_event* parsed = nullptr;
  if (tep_parse_format(parser.get(), &parsed, fields.data(), fields.size(), "") != 0 || parsed == nullptr)
    return Error{"cannot understand the format of the tracepoint " + name, "Choose another event."};
  TracedEvent event{.name = name, .origin = Origin::tracepoint, .number = static_cast<u32>(parsed->id)};
  for (const tep_format_field* field = parsed->format.fields; field != nullptr; field = field->next)
    event.parameters.push_back(field_parameter(*field));
  return event;
}

}  // namespace rootward::trace

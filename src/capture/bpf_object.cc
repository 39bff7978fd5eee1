#include "capture/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "capture/bpf_features.h"
#include "capture/kernel_types.h"

namespace rootward {
namespace {

std::string& libbpf_warnings() {
  static std::string warnings;
  return warnings;
}

int keep_libbpf_warning(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || ::vasprintf(&text, format, arguments) < 0) return 0;
  libbpf_warnings() += text;
  std::free(text);
  return 0;
}

// None where a limit on the size of files could stop us filling it.
UniqueFd file_in_memory() {
  rlimit size{};
  const bool is_limited = ::getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur != RLIM_INFINITY;
  return UniqueFd(is_limited ? -1 : ::memfd_create("rootward-btf", MFD_CLOEXEC));
}

}  // namespace

void BpfObject::Close::operator()(bpf_object* object) const { bpf_object__close(object); }

Result<BpfObject> BpfObject::open(std::string_view image) {
  libbpf_set_print(keep_libbpf_warning);
  libbpf_warnings().clear();
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.object_name = "rootward";
  BpfObject opened;
  opened.kernel_types_ = file_in_memory();
  const std::string types_path = "/proc/self/fd/" + std::to_string(opened.kernel_types_.get());
  if (opened.kernel_types_) options.btf_custom_path = types_path.c_str();
  opened.object_.reset(bpf_object__open_mem(image.data(), image.size(), &options));
  if (!opened.object_)
    return system_error("cannot open the built-in BPF program (" + complaint() + ")", errno);
  return opened;
}

Result<> BpfObject::set_constant_bytes(const char* section, const void* value, std::size_t size) {
  bpf_map* constants = bpf_object__find_map_by_name(get(), section);
  if (constants != nullptr && bpf_map__set_initial_value(constants, value, size) == 0) return {};
  return Error{std::string("the built-in BPF program has no ") + section + " of the expected size",
               "Build rootward again."};
}

void BpfObject::set_map_size(const char* name, u32 entries) {
  if (bpf_map* found = bpf_object__find_map_by_name(get(), name)) bpf_map__set_max_entries(found, entries);
}

void BpfObject::share_map(const char* name, int descriptor) {
  if (bpf_map* found = bpf_object__find_map_by_name(get(), name)) bpf_map__reuse_fd(found, descriptor);
}

void BpfObject::load_only(const std::vector<std::string>& programs) {
  for (bpf_program* each = nullptr; (each = bpf_object__next_program(get(), each)) != nullptr;)
    bpf_program__set_autoload(each,
                              std::count(programs.begin(), programs.end(), bpf_program__name(each)) != 0);
}

Result<UniqueFd> BpfObject::attach(const std::string& name, const char* tracepoint) const {
  if (UniqueFd link(bpf_raw_tracepoint_open(tracepoint, program(name.c_str()))); link) return link;
  return system_error("cannot attach the BPF program " + name, errno, "The kernel needs CONFIG_BPF_EVENTS.");
}

u64 BpfObject::skipped_runs() const {
  u64 skipped = 0;
  for (bpf_program* program = nullptr; (program = bpf_object__next_program(get(), program)) != nullptr;) {
    bpf_prog_info info{};
    u32 size = sizeof info;
    if (bpf_program__autoload(program) && bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
      skipped += info.recursion_misses;
  }
  return skipped;
}

int BpfObject::load() {
  const UniqueFd types = std::move(kernel_types_);
  if (types)
    if (const int code = write_all(types.get(), running_kernel_types_needed_by(*bpf_object__btf(get()))))
      return code;
  if (bpf_level() != BpfLevel::full) raise_locked_memory_limit();
  if (const int code = -bpf_object__load(get())) return code;
  return map("rw_cookies") < 0 ? 0 : make_jump_tables();
}

int BpfObject::make_jump_tables() {
  for (bpf_program* each = nullptr; (each = bpf_object__next_program(get(), each)) != nullptr;) {
    const bpf_prog_type type = bpf_program__type(each);
    if (!bpf_program__autoload(each) || (type != BPF_PROG_TYPE_KPROBE && type != BPF_PROG_TYPE_TRACEPOINT))
      continue;
    UniqueFd table = make_jump_table(bpf_program__fd(each));
    if (!table) return errno;
    jump_tables_[bpf_program__name(each)] = std::move(table);
  }
  return 0;
}

ProbeProgram BpfObject::probe_program(const char* name) const {
  const auto table = jump_tables_.find(name);
  if (table == jump_tables_.end()) return {program(name)};
  return {program(name), map("rw_cookies"), table->second.get(),
          bpf_program__type(bpf_object__find_program_by_name(get(), name)) == BPF_PROG_TYPE_TRACEPOINT};
}

std::string BpfObject::complaint() {
  // ROOTWARD_BPF_LOG names a file for the whole of the verifier's log.
  if (const char* path = ::secure_getenv("ROOTWARD_BPF_LOG"))
    if (std::FILE* log = std::fopen(path, "we")) {
      std::fputs(libbpf_warnings().c_str(), log);
      std::fclose(log);
    }
  const std::vector<std::string_view> lines = split(libbpf_warnings(), '\n');
  for (std::size_t i = lines.size(); i-- > 1;)
    if (lines[i].starts_with("processed ")) return std::string(lines[i - 1]);
  return lines.empty() ? "" : std::string(lines.front());
}

int BpfObject::map(const char* name) const {
  return std::max(-1, bpf_object__find_map_fd_by_name(get(), name));
}

int BpfObject::program(const char* name) const {
  const bpf_program* found = bpf_object__find_program_by_name(get(), name);
  return found == nullptr ? -1 : std::max(-1, bpf_program__fd(found));
}

}  // namespace rootward

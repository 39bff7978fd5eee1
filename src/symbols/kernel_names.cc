#include "symbols/kernel_names.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "binary/demangle.h"
#include "binary/file_finder.h"

namespace rootward {
namespace {

constexpr std::string_view kKernelName = "[kernel.kallsyms]";

bool is_module_path(std::string_view path) { return path.starts_with('/') || path.starts_with('['); }

// "/lib/modules/6.1/snd-pcm.ko.xz" and "[snd_pcm]" are both "snd_pcm".
std::string kernel_module_name(std::string_view path) {
  std::string_view name = base_name(path);
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  std::string plain(name.substr(0, name.find(".ko")));
  std::replace(plain.begin(), plain.end(), '-', '_');
  return plain;
}

std::optional<Kallsyms::Symbol> shifted_back(std::optional<Kallsyms::Symbol> symbol, u64 shift) {
  if (symbol) symbol->address -= shift;
  return symbol;
}

}  // namespace

void KernelNames::add_mapping(const MappingEvent& mapping) {
  const std::string& path = mapping.file.path;
  if (path.starts_with(kKernelName) || base_name(path).starts_with("vmlinux")) {
    // Further mappings with no anchor are copies of the entry code.
    const bool has_anchor = path.starts_with(kKernelName) && path.size() > kKernelName.size();
    if (!has_anchor && !kernel_.file.path.empty()) return;
    kernel_ = mapping;
    anchor_ = has_anchor ? path.substr(kKernelName.size()) : "_text";
    if (!has_anchor) kernel_.file_offset = mapping.start;
    if (!options_.search.live) source_ = Source::unknown;
    return;
  }
  const u64 end = mapping.start + std::min(mapping.length, ~mapping.start);
  parts_.erase(parts_.lower_bound(mapping.start), parts_.lower_bound(end));
  parts_[mapping.start] = {end, mapping.file};
}

KernelNames::Source KernelNames::use_list(const std::string& path) {
  const auto text = read_file(path);
  list_ = Kallsyms::parse(text ? *text : "");
  if (list_.empty()) {
    notes_.push_back(
        "Kernel frames have no names: " +
        (text ? path + " lists no addresses. Copy /proc/kallsyms as root." : text.error().message + "."));
    return Source::none;
  }
  const auto anchor = list_.address_of(anchor_);
  shift_ = anchor && kernel_.file_offset != 0 ? *anchor - kernel_.file_offset : 0;
  return Source::list;
}

// A file from a pipe has no build ids. It does say where the kernel began and
// ended, which differs from one build to the next.
bool KernelNames::has_recorded_extent(const Kallsyms& symbols) const {
  const u64 end = kernel_.start + kernel_.length;
  return symbols.address_of(anchor_) == kernel_.file_offset &&
         (symbols.address_of("_etext") == end || symbols.address_of("_edata") == end);
}

KernelNames::Source KernelNames::use_running_kernel() {
  const std::string& build_id = kernel_.file.build_id;
  const bool surely = options_.search.live || same_build_id(build_id, running_build_id());
  if (!surely && (!build_id.empty() || kernel_.file.path.empty())) return Source::unknown;
  modules_ = loaded_modules();
  list_ = cached_running_kallsyms(modules_);
  if (list_.empty()) return surely ? Source::none : Source::unknown;
  if (options_.search.live) return Source::running;
  if (!surely && !has_recorded_extent(list_)) return Source::unknown;

  // The same build lies elsewhere after each boot.
  const auto anchor = list_.address_of(anchor_);
  if (!anchor || kernel_.file_offset == 0) return Source::unknown;
  shift_ = *anchor - kernel_.file_offset;
  return Source::running;
}

KernelNames::Source KernelNames::use_image() {
  const FileFinder finder(options_.search);
  for (const std::string& path : finder.cached(kernel_.file.build_id, "/kallsyms"))
    if (open_regular_file(path)) return use_list(path);

  image_symbols_.reset();
  image_ = finder.kernel_image(kernel_.file.build_id);
  if (!image_ || kernel_.file_offset == 0) return Source::unknown;
  const auto anchor = image_symbols_.emplace(*image_, SHT_SYMTAB).find(anchor_);
  if (!anchor) return Source::unknown;
  shift_ = anchor->address - kernel_.file_offset;
  return Source::image;
}

KernelNames::Source KernelNames::choose_source() {
  if (!options_.kallsyms.empty()) return use_list(options_.kallsyms);
  const Source running = use_running_kernel();
  if (running == Source::running) return running;
  if (!options_.search.live)
    if (const Source other = use_image(); other != Source::unknown) return other;
  notes_.emplace_back(
      running == Source::none
          ? "Kernel frames have no names: kernel.kptr_restrict hides the kernel's addresses. Run as "
            "root, with that setting at 0 or 1."
          : "Kernel frames have no names: the recorded kernel's symbols were not found. Give a copy "
            "of that machine's /proc/kallsyms with --kallsyms.");
  return Source::none;
}

std::optional<u64> KernelNames::shift_of_module(const Part& part, u64 start) const {
  // A list from the same boot has the modules where they were.
  if (source_ == Source::list && shift_ == 0) return 0;
  if (source_ != Source::running) return std::nullopt;
  const std::string name = kernel_module_name(part.file.path);
  for (const LoadedModule& module : modules_) {
    if (module.name != name) continue;
    if (part.file.build_id.empty() ? shift_ == 0 && module.start == start
                                   : same_build_id(part.file.build_id, running_build_id(name)))
      return module.start - start;
  }
  return std::nullopt;
}

std::optional<KernelNames::Symbol> KernelNames::in_part(Part& part, u64 start, u64 address) {
  if (!is_module_path(part.file.path)) return Symbol{part.file.path, "bpf", start};
  if (!std::exchange(part.looked_for, true)) {
    part.shift = shift_of_module(part, start);
    if (!part.shift && source_ != Source::none)
      notes_.emplace_back(
          "Frames in some kernel modules have no names. Give a copy of /proc/kallsyms from the "
          "recorded boot with --kallsyms.");
  }
  if (!part.shift) return std::nullopt;
  const auto symbol = shifted_back(list_.function_at(address + *part.shift), *part.shift);
  return symbol && symbol->module == kernel_module_name(part.file.path) ? symbol : std::nullopt;
}

std::optional<KernelNames::Symbol> KernelNames::in_kernel(u64 address) const {
  if (source_ == Source::none) return std::nullopt;
  if (source_ == Source::image) {
    const auto symbol = image_symbols_->function_at(address + shift_);
    if (!symbol || image_->changed()) return std::nullopt;
    return Symbol{symbol->name, "", symbol->address - shift_};
  }
  const auto symbol = shifted_back(list_.function_at(address + shift_), shift_);
  return symbol && (symbol->module.empty() || (source_ == Source::list && shift_ == 0)) ? symbol
                                                                                        : std::nullopt;
}

std::optional<KernelNames::Symbol> KernelNames::in_running_kernel(u64 address) {
  const auto symbol = list_.function_at(address);
  const auto holds = [&](const LoadedModule& module) {
    return module.name == symbol->module && address - module.start < module.size;
  };
  if (symbol && (symbol->module.empty() || std::any_of(modules_.begin(), modules_.end(), holds)))
    return symbol;

  if (std::optional<BpfFunction> function = bpf_function_at(address)) {
    bpf_function_ = std::move(*function);
    return Symbol{bpf_function_.name, "bpf", bpf_function_.address};
  }

  // A trampoline, a new module, or a program that we may not ask about. Listing the symbols is costly, so it
  // is done seldom.
  const auto now = std::chrono::steady_clock::now();
  if (listed_at_ && now - *listed_at_ < std::chrono::seconds(10)) return symbol;
  listed_at_ = now;
  modules_ = loaded_modules();
  list_ = read_running_kallsyms();
  return list_.function_at(address);
}

FrameDescription KernelNames::describe(u64 address, bool is_return) {
  if (source_ == Source::unknown) source_ = choose_source();
  const u64 inside = address - (is_return ? 1 : 0);
  FrameDescription frame{
      .kind = FrameKind::kernel, .module_path = std::string(kKernelName), .address = address};

  std::optional<Symbol> symbol;
  u64 base = 0;
  auto part = parts_.upper_bound(inside);
  const bool is_in_part = part != parts_.begin() && inside < (--part)->second.end;
  if (source_ == Source::running && options_.search.live &&
      (!is_in_part || is_module_path(part->second.file.path))) {
    symbol = in_running_kernel(inside);
  } else if (is_in_part) {
    symbol = in_part(part->second, part->first, inside);
    frame.module_path = "[" + kernel_module_name(part->second.file.path) + "]";
    frame.build_id = part->second.file.build_id;
    base = part->first;
  } else {
    symbol = in_kernel(inside);
  }

  if (symbol && !symbol->module.empty()) frame.module_path = fmt::format("[{}]", symbol->module);
  if (frame.module_path == kKernelName) frame.build_id = kernel_.file.build_id;
  if (symbol) frame.offset = address - symbol->address;
  frame.lines.push_back(
      {symbol ? demangle(symbol->name) : fmt::format("{}+{:#x}", frame.module_path, address - base)});
  if (symbol && symbol->ordinal != 0) frame.lines[0].variant = fmt::format("#{}", symbol->ordinal);
  return frame;
}

}  // namespace rootward

// Go as a runtime: found by its table of functions.
#include <fmt/core.h>

#include "runtimes/go/find_pclntab.h"
#include "runtimes/go/stopped_copy.h"
#include "runtimes/go/walker.h"

namespace rootward::go {
namespace {

constexpr FrameKind kGoKind{"go", FrameKind::compiled};

class GoImage final : public RuntimeImage {
 public:
  explicit GoImage(const ElfFile& elf) : elf_(elf), table_(find_pclntab(elf)) {}

  std::optional<rw_plan> plan(u64 bias) override {
    if (!std::exchange(has_read_plan_, true) && table_ && elf_.arch() != Arch::other)
      plan_ = (elf_.arch() == Arch::x86_64 ? x86_64_plan : aarch64_plan)({elf_, *table_});
    if (!plan_) return std::nullopt;
    go_plan moved = *plan_;
    if (moved.tls_offset_at != 0) moved.tls_offset_at += bias;
    return make_plan(rw_go_tag, moved);
  }

  u64 stack_end(StoppedThread& thread, const rw_plan& plan, u64 sp) const override {
    return stack_end_in(thread, plan, sp);
  }

  void collect(StoppedThread& thread, const rw_plan& plan, u64 sp) const override {
    collect_from(thread, plan, sp);
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    const std::string_view name = base_name(mapped.binary->identity().path);
    if (!table_) {
      host.note(
          fmt::format("{} is a Go program with tables of an unknown format, so it is walked as native code. "
                      "Rootward reads those of Go 1.18 to 1.{}.",
                      name, kNewestKnownMinor));
      return nullptr;
    }
    if (const u32 minor = minor_version(elf_); minor > kNewestKnownMinor)
      host.note(fmt::format(
          "{} was built by Go 1.{}, so its inlined calls are not shown. Rootward knows up to Go 1.{}.", name,
          minor, kNewestKnownMinor));
    if (elf_.arch() == Arch::x86_64) return make_x86_64_walker(mapped, *table_, host);
    if (elf_.arch() == Arch::aarch64) return make_aarch64_walker(mapped, *table_, host);
    return std::make_unique<Walker>(mapped, *table_, host);
  }

 private:
  const ElfFile& elf_;
  std::optional<Pclntab> table_;
  bool has_read_plan_ = false;
  std::optional<go_plan> plan_;
};

class GoFunctions final : public FunctionTable {
 public:
  explicit GoFunctions(const Pclntab& table) : table_(table) {}

  std::optional<u64> describe(u64 address, bool inline_frames, FrameDescription& frame) const override {
    const std::optional<Function> function = table_.function_at(address);
    if (!function) return std::nullopt;
    frame.kind = kGoKind;
    frame.lines = table_.lines_at(address, inline_frames);
    return frame.lines.empty() ? std::nullopt : std::optional(function->entry);
  }

 private:
  Pclntab table_;
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  return is_go_binary(*binary.elf()) ? std::make_unique<GoImage>(*binary.elf()) : nullptr;
}

std::unique_ptr<FunctionTable> find_functions(const ElfFile& elf) {
  const std::optional<Pclntab> table = find_pclntab(elf);
  return table ? std::make_unique<GoFunctions>(*table) : nullptr;
}

std::optional<CallingRules> calling_rules(const ElfFile& elf) {
  if (!is_go_binary(elf)) return std::nullopt;
  return CallingRules{"Go", true, kHostArch == Arch::x86_64 ? "%rax %rbx %rcx %rdi %rsi %r8" : ""};
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{
      .recognise = recognise, .find_function_table = find_functions, .calling_rules = calling_rules};
  return kType;
}

}  // namespace rootward::go

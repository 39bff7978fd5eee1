#include "runtimes/hotspot/layout.h"

#include <fmt/core.h>

#include <unordered_map>

#include "runtimes/hotspot/unload_watch.h"

namespace rootward::hotspot {
namespace {

constexpr const char* kCallStubReturn = "StubRoutines::_call_stub_return_address";

// gHotSpotVMStructs and gHotSpotVMTypes as one map: "Type::field" gives an
// offset or a static's address, and "Type" a size.
class VmTables {
 public:
  VmTables(const MappedBinary& libjvm, Target target) : libjvm_(libjvm), target_(target) {
    const u64 type = exported("gHotSpotVMStructEntryTypeNameOffset");
    const u64 name = exported("gHotSpotVMStructEntryFieldNameOffset");
    const u64 is_static = exported("gHotSpotVMStructEntryIsStaticOffset");
    const u64 offset = exported("gHotSpotVMStructEntryOffsetOffset");
    const u64 address = exported("gHotSpotVMStructEntryAddressOffset");
    for_each_entry("gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride", type,
                   [&](std::string_view entry) {
                     values_[text(entry, type) + "::" + text(entry, name)] =
                         field<u64>(entry, field<u32>(entry, is_static) != 0 ? address : offset);
                   });

    const u64 type_name = exported("gHotSpotVMTypeEntryTypeNameOffset");
    const u64 size = exported("gHotSpotVMTypeEntrySizeOffset");
    for_each_entry(
        "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride", type_name,
        [&](std::string_view entry) { values_[text(entry, type_name)] = field<u64>(entry, size); });
  }

  u64 operator()(const char* name) {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    missing_ = name;
    return 0;
  }

  // A name that was asked for and not found, or null.
  const char* missing() const { return missing_; }

  u64 address_of(std::string_view symbol) const {
    const std::optional<ElfSymbol> found = libjvm_.binary->find_symbol(symbol);
    return found ? found->address + libjvm_.bias : 0;
  }

 private:
  u64 exported(std::string_view symbol) const { return target_.value(address_of(symbol)); }

  // The names are constants, so the file has them.
  std::string text(std::string_view entry, u64 offset) const {
    const u64 address = field<u64>(entry, offset) - libjvm_.bias;
    const std::string_view rest = as_text(libjvm_.binary->elf()->bytes_at(address)).substr(0, 128);
    return std::string(rest.substr(0, rest.find('\0')));
  }

  template <class Visit>
  void for_each_entry(std::string_view table, std::string_view stride_symbol, u64 name_offset, Visit visit) {
    constexpr u64 kMostEntries = 2048;
    const u64 stride = exported(stride_symbol);
    if (stride == 0 || stride > 256) return;
    const std::string entries = target_.up_to(exported(table), stride * kMostEntries);
    for (std::string_view rest = entries; rest.size() >= stride; rest.remove_prefix(stride)) {
      if (field<u64>(rest, name_offset) == 0) break;
      visit(rest.substr(0, stride));
    }
  }

  const MappedBinary& libjvm_;
  Target target_;
  std::unordered_map<std::string, u64> values_;
  const char* missing_ = nullptr;
};

void fill_code_cache(VmTables& vm, Layout& layout) {
  layout.statics = {vm("CodeCache::_heaps"), vm(kCallStubReturn), vm("AbstractInterpreter::_code"),
                    vm.address_of("_ZN12StubCodeDesc5_listE")};
  layout.array = {vm("GrowableArrayBase::_len"), vm("GrowableArray<int>::_data")};
  layout.heap = {vm("CodeHeap::_memory"),
                 vm("CodeHeap::_segmap"),
                 vm("CodeHeap::_log2_segment_size"),
                 vm("VirtualSpace::_low_boundary"),
                 vm("VirtualSpace::_high_boundary"),
                 vm("HeapBlock::Header::_used"),
                 vm("HeapBlock")};
  layout.queue = {vm("StubQueue::_stub_buffer"), vm("StubQueue::_queue_end"), vm("InterpreterCodelet::_size"),
                  vm("InterpreterCodelet::_description")};
  layout.pc_desc = {vm("PcDesc"), vm("PcDesc::_pc_offset"), vm("PcDesc::_scope_decode_offset")};
}

void fill_blobs(VmTables& vm, Layout& layout) {
  auto& blob = layout.blob;
  auto& nmethod = layout.nmethod;
  blob.name = vm("CodeBlob::_name");
  blob.size = vm("CodeBlob::_size");
  blob.frame_size = vm("CodeBlob::_frame_size");
  blob.frame_complete = vm("CodeBlob::_frame_complete_offset");
  nmethod.size = vm("nmethod");
  nmethod.compile_id = vm("nmethod::_compile_id");
  nmethod.stubs = vm("nmethod::_stub_offset");
  nmethod.exception_handler = vm("nmethod::_exception_offset");
  nmethod.original_pc = vm("nmethod::_orig_pc_offset");
  nmethod.scopes_pcs = vm("nmethod::_scopes_pcs_offset");
  if (layout.has_split_nmethods()) {
    blob.code_begin = vm("CodeBlob::_code_offset");
    blob.code_end = vm("CodeBlob::_data_offset");
    blob.mutable_data = vm("CodeBlob::_mutable_data");
    blob.relocation_size = vm("CodeBlob::_relocation_size");
    nmethod.mutable_size = vm("CodeBlob::_mutable_data_size");
    nmethod.method = vm("nmethod::_method");
    nmethod.deopt_handler = vm("nmethod::_deopt_handler_offset");
    nmethod.deopt_mh_handler = vm("nmethod::_deopt_mh_handler_offset");
    nmethod.scopes_data = vm("nmethod::_scopes_data_offset");
    nmethod.immutable_data = vm("nmethod::_immutable_data");
    nmethod.immutable_size = vm("nmethod::_immutable_data_size");
  } else {
    blob.code_begin = vm("CodeBlob::_code_begin");
    blob.code_end = vm("CodeBlob::_code_end");
    nmethod.method = vm("CompiledMethod::_method");
    nmethod.deopt_handler = vm("CompiledMethod::_deopt_handler_begin");
    nmethod.deopt_mh_handler = vm("CompiledMethod::_deopt_mh_handler_begin");
    nmethod.scopes_data = vm("CompiledMethod::_scopes_data_begin");
    nmethod.metadata = vm("nmethod::_metadata_offset");
    nmethod.dependencies = vm("nmethod::_dependencies_offset");
  }
}

void fill_methods(VmTables& vm, Layout& layout) {
  layout.method = {vm("Method::_constMethod")};
  layout.const_method = {vm("ConstMethod"),
                         vm("ConstMethod::_constants"),
                         vm("ConstMethod::_constMethod_size"),
                         vm(layout.version >= 21 ? "ConstMethod::_flags._flags" : "ConstMethod::_flags"),
                         vm("ConstMethod::_code_size"),
                         vm("ConstMethod::_name_index"),
                         vm("ConstMethod::_signature_index")};
  layout.pool = {vm("ConstantPool"), vm("ConstantPool::_pool_holder"),
                 vm("ConstantPool::_source_file_name_index")};
  layout.klass = {vm("Klass::_name")};
  layout.symbol = {vm("Symbol::_length"), vm("Symbol::_body")};
}

}  // namespace

std::optional<Result<Layout>> LayoutReader::read() {
  // This is asked about each new address, and the tables take a millisecond to read.
  constexpr u32 kMostReadings = 1000;
  if (started_flag_ != 0 && target_.value(started_flag_) == 0) return std::nullopt;
  if (++readings_ > kMostReadings) return Error{"This JVM does not describe itself"};
  if (started_flag_ == 0) started_flag_ = VmTables(libjvm_, target_)(kCallStubReturn);
  if (target_.value(started_flag_) == 0) return std::nullopt;

  VmTables vm(libjvm_, target_);
  Layout layout;
  layout.version = target_.value<u32>(vm("Abstract_VM_Version::_vm_major_version"));
  if (layout.version == 0) return std::nullopt;  // It has just exited.
  if (layout.version != 17 && layout.version != 21 && layout.version != 25)
    return Error{
        fmt::format("HotSpot {} is not a version that Rootward knows (17, 21 and 25)", layout.version)};
  fill_code_cache(vm, layout);
  fill_blobs(vm, layout);
  fill_methods(vm, layout);
  const u64 counters = target_.value(vm("PerfMemory::_start"));
  const u64 counters_end = target_.value(vm("PerfMemory::_top"));
  if (vm.missing() != nullptr)
    return Error{fmt::format("This build of HotSpot {} does not describe {}", layout.version, vm.missing())};

  u64& unloaded = layout.statics.unloaded_classes;
  unloaded = find_unload_counter(target_, counters, counters_end - counters);
  // The pointer lies among the library's variables, which are all searched if it has no symbol.
  const ElfFile::SectionHeader* variables = nullptr;
  for (const ElfFile::SectionHeader& section : libjvm_.binary->elf()->section_headers())
    if (section.name == ".bss") variables = &section;
  if (const u64 pointer =
          unloaded == 0 ? vm.address_of("_ZN19ClassLoadingService23_classes_unloaded_countE") : 0)
    unloaded = find_private_unload_counter(target_, pointer, sizeof(u64));
  if (unloaded == 0 && variables != nullptr)
    unloaded = find_private_unload_counter(target_, variables->address + libjvm_.bias, variables->size);
  if (unloaded != 0) return layout;
  if (target_.value(started_flag_) == 0) return std::nullopt;  // It has just exited.
  return Error{
      "This JVM does not count its unloaded classes, without which a method could get another's name"};
}

}  // namespace rootward::hotspot

#include "runtimes/hotspot/layout.h"

#include <fmt/core.h>

#include "runtimes/hotspot/unload_watch.h"
#include "runtimes/hotspot/vm_tables.h"

namespace rootward::hotspot {
namespace {

constexpr const char* kCallStubReturn = "StubRoutines::_call_stub_return_address";

Locator locator_of(const VmTables::Entry& entry) { return {entry.value, entry.width}; }

Locator locator(VmTables& vm, VmTables::Names names) { return locator_of(vm.sized(names)); }

void fill_code_cache(VmTables& vm, Layout& layout) {
  layout.statics = {vm.require({"CodeCache::_heaps", "CodeCache::_heap"}).value, vm(kCallStubReturn),
                    vm("AbstractInterpreter::_code"), vm.address_of("_ZN12StubCodeDesc5_listE")};
  layout.statics.thread_count = vm.find({"Threads::_number_of_threads"}).value_or(VmTables::Entry{}).value;
  if (vm.has("CodeCache::_heaps"))
    layout.heap_array = {vm.offset<u32>({"GrowableArrayBase::_len", "GenericGrowableArray::_len"}),
                         vm("GrowableArray<int>::_data")};
  layout.heap = {vm("CodeHeap::_memory"),
                 vm("CodeHeap::_segmap"),
                 vm.offset<u32>({"CodeHeap::_log2_segment_size"}),
                 vm("VirtualSpace::_low_boundary"),
                 vm("VirtualSpace::_high_boundary"),
                 vm("HeapBlock::Header::_used"),
                 vm("HeapBlock")};
  layout.queue = {vm("StubQueue::_stub_buffer"), vm.offset<u32>({"StubQueue::_queue_end"}),
                  vm.offset<u32>({"InterpreterCodelet::_size"}), vm("InterpreterCodelet::_description"),
                  vm("InterpreterCodelet")};
  layout.pc_desc = {vm("PcDesc"), vm.offset<u32>({"PcDesc::_pc_offset"}),
                    vm.offset<u32>({"PcDesc::_scope_decode_offset"})};
}

void fill_blobs(VmTables& vm, Layout& layout) {
  layout.blob = {vm.offset<u64>({"CodeBlob::_name"}),
                 vm.offset<u32>({"CodeBlob::_size"}),
                 vm.offset<u32>({"CodeBlob::_frame_size"}),
                 vm.offset<u16>({"CodeBlob::_frame_complete_offset"}),
                 locator(vm, {"CodeBlob::_code_begin", "CodeBlob::_code_offset"}),
                 locator(vm, {"CodeBlob::_code_end", "CodeBlob::_data_offset"})};
  auto& nmethod = layout.nmethod;
  nmethod.size = vm("nmethod");
  nmethod.method = vm.offset<u64>({"nmethod::_method", "CompiledMethod::_method"});
  nmethod.compile_id = vm.offset<u32>({"nmethod::_compile_id"});
  nmethod.original_pc = vm.offset<u32>({"nmethod::_orig_pc_offset"});
  nmethod.stubs = locator(vm, {"nmethod::_stub_offset"});
  nmethod.exception_handler = locator(vm, {"nmethod::_exception_offset"});
  nmethod.deopt_handler =
      locator(vm, {"nmethod::_deopt_handler_entry_offset", "nmethod::_deopt_handler_offset",
                   "CompiledMethod::_deopt_handler_begin", "nmethod::_deoptimize_offset"});
  const auto second = vm.find({"nmethod::_deopt_mh_handler_offset", "CompiledMethod::_deopt_mh_handler_begin",
                               "nmethod::_deoptimize_mh_offset"});
  nmethod.deopt_mh_handler = second ? locator_of(*second) : nmethod.deopt_handler;
}

// The debug data has moved out of the code cache in two steps: first the records and scopes, then the
// metadata.
void fill_debug_info(VmTables& vm, Layout& layout) {
  const Locator records = locator(vm, {"nmethod::_scopes_pcs_offset"});
  const Locator scopes = locator(vm, {"nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin"});
  auto& debug = layout.debug;
  if (!vm.has("nmethod::_immutable_data")) {
    debug.records = {{}, records, locator(vm, {"nmethod::_dependencies_offset"})};
    debug.scopes = {{}, scopes, records};
    debug.metadata = {{}, locator(vm, {"nmethod::_metadata_offset"}), scopes};
    return;
  }
  const Locator immutable = locator(vm, {"nmethod::_immutable_data"});
  debug.records = {immutable, records, scopes};
  debug.scopes = {immutable, scopes, locator(vm, {"nmethod::_immutable_data_size"})};
  if (vm.has("CodeBlob::_mutable_data"))
    debug.metadata = {locator(vm, {"CodeBlob::_mutable_data"}), locator(vm, {"CodeBlob::_relocation_size"}),
                      locator(vm, {"CodeBlob::_mutable_data_size"})};
  else
    debug.metadata = {layout.blob.code_end, locator(vm, {"nmethod::_metadata_offset"}), {}};
}

void fill_methods(VmTables& vm, Layout& layout) {
  layout.method = {vm("Method::_constMethod")};
  layout.const_method = {
      vm("ConstMethod"),
      vm("ConstMethod::_constants"),
      vm.offset<u32>({"ConstMethod::_constMethod_size"}),
      vm.offset<u16>({"ConstMethod::_flags._flags", "ConstMethod::_flags"}),
      vm.offset<u16>({"ConstMethod::_code_size"}),
      vm.offset<u16>({"ConstMethod::_name_index"}),
      vm.offset<u16>({"ConstMethod::_signature_index"}),
      vm.require({"ConstMethodFlags::_misc_has_linenumber_table", "ConstMethod::_has_linenumber_table"})
          .value};
  layout.pool = {vm("ConstantPool"), vm("ConstantPool::_pool_holder")};
  layout.source_file = {
      vm.offset<u16>({"ConstantPool::_source_file_name_index", "InstanceKlass::_source_file_name_index"}),
      !vm.has("ConstantPool::_source_file_name_index")};
  layout.klass = {vm("Klass::_name")};
  if (const auto flag =
          vm.find({"InstanceKlass::_misc_is_unsafe_anonymous", "InstanceKlass::_misc_is_anonymous"})) {
    layout.klass.flags = vm.offset<u16>({"InstanceKlass::_misc_flags"});
    layout.klass.anonymous_flag = flag->value;
  } else if (layout.version == 8) {
    // Its tables list only the field that follows the flags.
    layout.klass.flags = vm("InstanceKlass::_minor_version") - sizeof(u16);
    layout.klass.anonymous_flag = 1 << 3;
  }
  layout.symbol = {vm.offset<u16>({"Symbol::_length"}), vm("Symbol::_body")};
}

}  // namespace

bool LayoutReader::is_in_code_cache(u64 address) const {
  return address >= target_.value(code_bounds_[0]) && address < target_.value(code_bounds_[1]);
}

std::optional<Result<Layout>> LayoutReader::read() {
  // This is asked about each new address, and the tables take a millisecond to read.
  constexpr u32 kMostReadings = 1000;
  if (started_flag_ != 0 && target_.value(started_flag_) == 0) return std::nullopt;
  if (++readings_ > kMostReadings) return Error{"This JVM does not describe itself"};
  if (started_flag_ == 0) {
    VmTables vm(libjvm_, target_);
    started_flag_ = vm(kCallStubReturn);
    code_bounds_ = {vm("CodeCache::_low_bound"), vm("CodeCache::_high_bound")};
  }
  if (target_.value(started_flag_) == 0) return std::nullopt;

  VmTables vm(libjvm_, target_);
  Layout layout;
  // Until the code cache was split, HotSpot had numbers of its own: that of Java 8 is 25.
  layout.version =
      vm.has("CodeCache::_heap") ? 8 : target_.value<u32>(vm("Abstract_VM_Version::_vm_major_version"));
  fill_code_cache(vm, layout);
  fill_blobs(vm, layout);
  fill_debug_info(vm, layout);
  fill_methods(vm, layout);
  const u64 counters = target_.value(vm("PerfMemory::_start"));
  const u64 counters_end = target_.value(vm("PerfMemory::_top"));
  const u64 release = vm("Abstract_VM_Version::_s_vm_release");
  if (target_.value(started_flag_) == 0) return std::nullopt;  // It has just exited.
  if (vm.missing() != nullptr)
    return Error{fmt::format("HotSpot {} is not a version that Rootward can read (its tables lack {})",
                             target_.c_string(target_.value(release)), vm.missing())};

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

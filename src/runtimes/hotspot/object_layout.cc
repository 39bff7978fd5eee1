#include "runtimes/hotspot/object_layout.h"

#include <fmt/core.h>

#include "isa/abi.h"

namespace rootward::hotspot {
namespace {

u16 short_offset(u64 offset) { return static_cast<u16>(offset); }

// The generations are not in the tables. Each is a part of the ZHeap that has its number, the addresses of
// the allocator and the page table, and then its forwarding table, which is a length and an address.
void find_z_generations(VmTables& vm, Target target, java_plan& plan) {
  const u64 heap = plan.collector + vm("ZCollectedHeap::_heap");
  const u64 allocator = heap + vm("ZHeap::_page_allocator");
  const u64 pages = heap + vm("ZHeap::_page_table");
  const u64 granules = (plan.z_offset_mask >> plan.z_granule_shift % 64) + 1;
  const std::string bytes = target.exactly(heap, vm("ZHeap"));
  for (u64 at = 0; at < bytes.size(); at += sizeof(u64)) {
    const auto word = [&](u64 index) { return field<u64>(bytes, at + index * sizeof(u64)); };
    if (const u8 number = field<u8>(bytes, at); number < std::size(plan.z_tables) && word(1) == allocator &&
                                                word(2) == pages && word(3) - 1 < granules)
      plan.z_tables[number] = word(4);
  }
}

// Java 21 to 23 have both kinds of ZGC, and spell the older one's names with an X.
bool fill_zgc(VmTables& vm, Target target, java_plan& plan) {
  const bool is_single = vm.has("XHeap") && !vm.is_on("ZGenerational");
  const auto named = [&](const char* single, const char* generational) {
    return vm(is_single ? single : generational);
  };
  const u64 globals =
      target.value(named("XGlobalsForVMStructs::_instance_p", "ZGlobalsForVMStructs::_instance_p"));
  plan.references = is_single ? JAVA_Z_SINGLE : JAVA_Z_GENERATIONS;
  plan.z_colour_at = target.value(globals + named("XGlobalsForVMStructs::_XAddressWeakBadMask",
                                                  "ZGlobalsForVMStructs::_ZPointerLoadGoodMask"));
  plan.z_offset_mask =
      target.value(target.value(globals + named("XGlobalsForVMStructs::_XAddressOffsetMask",
                                                "ZGlobalsForVMStructs::_ZAddressOffsetMask")));
  plan.z_granule_shift = static_cast<u8>(named("XGranuleSizeShift", "ZGranuleSizeShift"));
  plan.z_page_start = short_offset(named("XForwarding::_virtual", "ZForwarding::_virtual") +
                                   named("XVirtualMemory::_start", "ZVirtualMemory::_start"));
  plan.z_alignment =
      short_offset(named("XForwarding::_object_alignment_shift", "ZForwarding::_object_alignment_shift"));
  plan.z_length =
      short_offset(named("XForwarding::_entries", "ZForwarding::_entries") +
                   named("XAttachedArrayForForwarding::_length", "ZAttachedArrayForForwarding::_length"));
  plan.z_entries = short_offset(named("XForwarding", "ZForwarding"));
  if (!is_single) {
    find_z_generations(vm, target, plan);
    return plan.z_tables[0] != 0 && plan.z_tables[1] != 0;
  }
  plan.z_tables[0] =
      target.value(plan.collector + vm("XCollectedHeap::_heap") + vm("XHeap::_forwarding_table") +
                   vm("XForwardingTable::_map") + vm("XGranuleMapForForwarding::_map"));
  return plan.z_tables[0] != 0;
}

// False if it is a collector that we cannot follow.
bool fill_collector(VmTables& vm, Target target, java_plan& plan) {
  plan.collector = target.value(vm("Universe::_collectedHeap"));
  plan.is_collecting =
      short_offset(vm.require({"CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active"}).value);
  plan.collections = short_offset(vm.offset<u32>({"CollectedHeap::_total_collections"}));
  plan.has_forwarding_headers = vm.is_on("UseShenandoahGC") ? 1 : 0;
  if (std::max(plan.is_collecting, plan.collections) + sizeof(u64) > JAVA_COLLECTOR_BYTES) return false;
  if (vm.is_on("UseZGC")) return fill_zgc(vm, target, plan);
  if (vm.is_on("UseCompressedOops")) {
    plan.references = JAVA_NARROW;
    plan.narrow_base =
        target.value(vm.require({"CompressedOops::_base", "CompressedOops::_narrow_oop._base"}).value);
    plan.narrow_shift =
        target.value<u8>(vm.require({"CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"}).value);
  }
  return true;
}

// An array's length follows the class.
void fill_headers(VmTables& vm, Target target, ObjectLayout& objects) {
  java_plan& plan = objects.plan;
  const bool is_compact = vm.is_on("UseCompactObjectHeaders");
  const bool is_narrow = vm.flag("UseCompressedClassPointers").value_or(true);
  if (is_compact) {
    plan.class_right = static_cast<u8>(vm("markWord::klass_shift"));
    objects.array_length = sizeof(u64);
  } else {
    plan.class_at = sizeof(u64);
    plan.class_left = plan.class_right = is_narrow ? 32 : 0;
    objects.array_length = sizeof(u64) + (is_narrow ? sizeof(u32) : sizeof(u64));
  }
  if (!is_narrow) return;
  objects.class_base = target.value(
      vm.require({"CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base"}).value);
  objects.class_shift = target.value<u32>(vm.require({"CompressedKlassPointers::_shift",
                                                      "CompressedKlassPointers::_narrow_klass._shift"})
                                              .value) %
                        64;
}

// Gives the name of a member that the classes lack, or null.
const char* fill_continuations(Classes& classes, ObjectLayout& objects) {
  java_plan& plan = objects.plan;
  const u64 continuation = classes.well_known("jdk/internal/vm/Continuation");
  const u64 chunk = classes.well_known("jdk/internal/vm/StackChunk");
  const char* missing = nullptr;
  const auto offset = [&](u64 klass, const char* name) {
    const u64 found = classes.field_offset(klass, name);
    if (found == 0) missing = name;
    return short_offset(found);
  };
  const auto method = [&](const char* name) {
    const u64 found = classes.method(continuation, name);
    if (found == 0) missing = name;
    return found;
  };
  plan.carried = offset(classes.well_known("java/lang/Thread"), "cont");
  plan.continuation_parent = offset(continuation, "parent");
  plan.continuation_tail = offset(continuation, "tail");
  plan.chunk_class = (chunk - objects.class_base) >> objects.class_shift;
  plan.chunk_parent = offset(chunk, "parent");
  plan.chunk_size = offset(chunk, "size");
  plan.chunk_sp = offset(chunk, "sp");
  plan.chunk_bottom = short_offset(classes.field_offset(chunk, "bottom"));
  if (plan.chunk_bottom == 0) plan.chunk_arguments = offset(chunk, "argsize");
  plan.chunk_stack = short_offset(classes.fixed_size(chunk));
  objects.enter = method("enter");
  objects.enter_special = method("enterSpecial");
  objects.do_yield = method("doYield");
  return missing;
}

}  // namespace

Result<ObjectLayout> read_object_layout(VmTables& vm, Classes& classes, Target target) {
  ObjectLayout objects;
  objects.threads = {vm("ThreadsSMRSupport::_java_thread_list"), vm.offset<u32>({"ThreadsList::_length"}),
                     vm("ThreadsList::_threads"),
                     vm.require({"JavaThread::_stack_base", "Thread::_stack_base"}).value,
                     vm.require({"JavaThread::_stack_size", "Thread::_stack_size"}).value};
  objects.plan.thread_object = short_offset(vm("JavaThread::_threadObj") + vm("OopHandle::_obj"));
  objects.compiled_entry = vm("Method::_from_compiled_entry");
  fill_headers(vm, target, objects);
  const bool knows_collector = fill_collector(vm, target, objects.plan);
  if (vm.missing() != nullptr) return Error{fmt::format("its tables lack {}", vm.missing())};
  if (!knows_collector) return Error{"its garbage collector has an unknown layout"};
  if (const char* member = fill_continuations(classes, objects))
    return Error{fmt::format("its continuations lack the member '{}'", member)};
  return objects;
}

std::vector<u64> ObjectLayout::platform_threads(Target target) const {
  constexpr u32 kMostThreads = 1 << 16;
  const u64 list = target.value(threads.list);
  const u64 count = std::min(target.value<u32>(list + threads.length), kMostThreads);
  const std::string array = target.exactly(target.value(list + threads.array), count * sizeof(u64));
  std::vector<u64> found;
  for (u64 at = 0; at < array.size(); at += sizeof(u64)) found.push_back(field<u64>(array, at));
  return found;
}

// The JVM keeps it under a pthread key, and each C library has the first keys' values at one distance from
// the TLS base: above it, but for glibc on aarch64.
std::optional<i32> ObjectLayout::find_own_thread(Target target, const Capture& capture) const {
  constexpr i32 kReach = 2560;
  if (capture.tls_base == 0) return std::nullopt;
  std::vector<u64> known = platform_threads(target);
  std::ranges::sort(known);
  const u64 sp = capture.registers[abi_of(capture.arch).sp];
  const auto is_own = [&](u64 thread) {
    return std::ranges::binary_search(known, thread) &&
           target.value(thread + threads.stack_base) - sp < target.value(thread + threads.stack_size);
  };
  const std::string above = target.up_to(capture.tls_base, kReach);
  for (i32 offset = 0; offset < kReach; offset += sizeof(u64))
    if (is_own(field<u64>(above, offset))) return offset;
  const std::string below =
      capture.arch == Arch::aarch64 ? target.exactly(capture.tls_base - kReach, kReach) : "";
  for (i32 offset = kReach - sizeof(u64); offset >= 0; offset -= sizeof(u64))
    if (is_own(field<u64>(below, offset))) return offset - kReach;
  return std::nullopt;
}

}  // namespace rootward::hotspot

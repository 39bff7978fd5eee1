#include "runtimes/hotspot/classes.h"

#include <bit>

#include "runtimes/hotspot/debug_info.h"
#include "runtimes/hotspot/methods.h"

namespace rootward::hotspot {

Classes::Classes(VmTables& vm, const Layout& layout, Target target) : layout_(layout), target_(target) {
  at_ = {vm("vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]"),
         vm("Klass::_class_loader_data"),
         vm("ClassLoaderData::_klasses"),
         vm("Klass::_next_link"),
         vm("Klass::_super"),
         vm("Klass::_java_mirror") + vm("OopHandle::_obj"),
         vm.offset<u32>({"Klass::_layout_helper"}),
         vm("InstanceKlass::_constants"),
         vm("InstanceKlass::_fieldinfo_stream"),
         vm("InstanceKlass::_methods"),
         vm.offset<u32>({"Array<int>::_length"}),
         vm("Array<u1>::_data"),
         vm("Array<Method*>::_data"),
         0};
  for (const char* flag : {"FieldInfo::FieldFlags::_ff_initialized", "FieldInfo::FieldFlags::_ff_generic",
                           "FieldInfo::FieldFlags::_ff_contended"})
    at_.optional_parts |= u64{1} << vm(flag) % 64;
}

std::string Classes::name_of(u64 klass) const {
  return read_symbol(layout_, target_, target_.value(klass + layout_.klass.name));
}

u64 Classes::well_known(std::string_view name) {
  constexpr u64 kMostWellKnown = 160;
  if (well_known_.size() == 0) {
    const std::string table = target_.up_to(at_.well_known, kMostWellKnown * sizeof(u64));
    for (u64 at = table.size() / sizeof(u64); at-- > 0;)
      if (const u64 klass = field<u64>(table, at * sizeof(u64))) well_known_[name_of(klass)] = klass;
  }
  const u64* klass = well_known_.find(std::string(name));
  return klass != nullptr ? *klass : 0;
}

// A loader's list has the newest class first.
u64 Classes::loaded(const std::string& name) {
  constexpr int kMostClasses = 30'000;
  Search& search = searches_[name];
  if (search.found != 0) return search.found;
  const u64 loader = target_.value(target_.value(at_.well_known) + at_.loader);
  u64 klass = target_.value(loader + at_.loaders_classes);
  const u64 searched = std::exchange(search.newest, klass);
  for (int count = 0; klass != 0 && klass != searched && count < kMostClasses; ++count) {
    if (name_of(klass) == name) return search.found = klass;
    klass = target_.value(klass + at_.next);
  }
  return 0;
}

u64 Classes::field_offset(u64 klass, const std::string& name) {
  constexpr std::size_t kMostKept = 64;
  constexpr int kMostSuperclasses = 8;
  if (fields_.size() > kMostKept) fields_.clear();
  const auto [fields, is_new] = fields_.insert(klass);
  for (int depth = 0; is_new && klass != 0 && depth < kMostSuperclasses; ++depth) {
    add_own_fields(klass, *fields);
    klass = target_.value(klass + at_.super);
  }
  const u32* offset = fields->find(name);
  return offset != nullptr ? *offset : 0;
}

// The stream counts the class's fields, and then those that the JVM adds. Each has a name, a signature, an
// offset, access flags, further flags, and what those announce.
void Classes::add_own_fields(u64 klass, Fields& fields) const {
  constexpr u32 kMostFields = 256;
  constexpr u32 kLongestStream = 16 << 10;
  constexpr std::size_t kLongestName = 64;
  const u64 array = target_.value(klass + at_.fields);
  const u64 pool = target_.value(klass + at_.constants);
  const std::string stream = target_.exactly(
      array + at_.bytes, std::min(target_.value<u32>(array + at_.array_length), kLongestStream));
  ByteReader reader(as_bytes(stream));
  const auto next = [&] { return read_unsigned5(reader, layout_.version); };
  const u32 count = std::min(next(), kMostFields);
  next();
  for (u32 index = 0; index < count; ++index) {
    const std::array<u32, 5> row{next(), next(), next(), next(), next()};
    for (int parts = std::popcount(row[4] & at_.optional_parts); parts > 0; --parts) next();
    if (!reader.ok()) return;
    const std::string name = read_pool_symbol(layout_, target_, pool, static_cast<u16>(row[0]));
    if (name.size() > kLongestName) continue;
    if (const auto [offset, is_new] = fields.insert(name); is_new) *offset = row[2];
  }
}

u64 Classes::method(u64 klass, std::string_view name) const {
  constexpr u32 kMostMethods = 256;
  const u64 array = target_.value(klass + at_.methods);
  const u64 pool = target_.value(klass + at_.constants);
  const u32 count = std::min(target_.value<u32>(array + at_.array_length), kMostMethods);
  for (u64 index = 0; index < count; ++index) {
    const u64 method = target_.value(array + at_.pointers + index * sizeof(u64));
    const u64 constant = target_.value(method + layout_.method.const_method);
    const u16 symbol = target_.value<u16>(constant + layout_.const_method.name_index);
    if (read_pool_symbol(layout_, target_, pool, symbol) == name) return method;
  }
  return 0;
}

u64 Classes::fixed_size(u64 klass) const {
  const i32 helper = target_.value<i32>(klass + at_.layout_helper);
  return helper < 0 ? helper >> 16 & 0xff : helper & ~7;
}

}  // namespace rootward::hotspot

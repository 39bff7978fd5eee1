// The JDK's own classes, and where their fields and methods lie. The collector and the flags decide how
// objects are laid out, so only the running JVM can tell.
#pragma once

#include "base/hash_map.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/vm_tables.h"

namespace rootward::hotspot {

// A class is given by the address of its Klass. What is not found is 0.
class Classes {
 public:
  // `vm` is left to tell whether its tables lack something.
  Classes(VmTables& vm, const Layout& layout, Target target);

  // One of the hundred or so that the JVM loads first. Names are spelled as in "java/lang/Thread".
  u64 well_known(std::string_view name);

  // Any class of the boot loader. A repeated search looks only at those that have been loaded since.
  u64 loaded(const std::string& name);

  // The offset of a field of the class or a superclass: in an object, or if static in the class's mirror.
  u64 field_offset(u64 klass, const std::string& name);

  // The Method* of one that has no overloads.
  u64 method(u64 klass, std::string_view name) const;

  // The root that refers to its java.lang.Class.
  u64 mirror_root(u64 klass) const { return target_.value(klass + at_.mirror); }

  // Of an array, the bytes before its first element, and of another class the size of an object.
  u64 fixed_size(u64 klass) const;

 private:
  struct Search {
    u64 newest = 0;
    u64 found = 0;
  };
  using Fields = HashMap<std::string, u32>;

  std::string name_of(u64 klass) const;
  void add_own_fields(u64 klass, Fields& fields) const;

  const Layout& layout_;
  Target target_;
  struct {
    u64 well_known, loader, loaders_classes, next, super, mirror, layout_helper, constants;
    u64 fields, methods, array_length, bytes, pointers;
    u64 optional_parts;  // The flags of a field that each announce one more number.
  } at_{};
  HashMap<std::string, u64> well_known_;
  HashMap<std::string, Search> searches_;
  HashMap<u64, Fields> fields_;
};

}  // namespace rootward::hotspot

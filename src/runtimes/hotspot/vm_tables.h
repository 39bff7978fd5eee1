// The tables in which libjvm describes its own structures for debuggers.
#pragma once

#include <unordered_map>

#include "runtimes/hotspot/target.h"

namespace rootward::hotspot {

// gHotSpotVMStructs, gHotSpotVMTypes and gHotSpotVMIntConstants as one map.
class VmTables {
 public:
  struct Entry {
    // For "Type::field" an offset or a static's address, for "Type" a size, and for a constant its value.
    u64 value = 0;
    u64 width = 0;  // A field's size in bytes; 0 if the tables do not give it.
  };

  // The names that one thing has had in different releases.
  using Names = std::initializer_list<const char*>;

  VmTables(const MappedBinary& libjvm, Target target);

  bool has(const char* name) const { return entries_.contains(name); }

  // The first of the names that is listed.
  std::optional<Entry> find(Names names) const;

  // These give zeros for what is not listed, and remember that it was missing.
  Entry require(Names names);
  u64 operator()(const char* name) { return require({name}).value; }

  // The offset of a field from which a T is to be read. A narrower field counts as missing.
  template <class T>
  u64 offset(Names names) {
    const Entry entry = require(names);
    if (entry.width != 0 && entry.width < sizeof(T)) missing_ = *names.begin();
    return entry.value;
  }

  // A field that is read by its width, which must be that of an offset or a pointer.
  Entry sized(Names names);

  // A name that was required and not found, or null.
  const char* missing() const { return missing_; }

  // 0 if libjvm has no such symbol.
  u64 address_of(std::string_view symbol) const;

 private:
  u64 exported(const std::string& symbol) const { return target_.value(address_of(symbol)); }
  std::string text(std::string_view row, u64 offset) const;

  // `kind` is "Struct", "Type" or "IntConstant". The table ends with a row that has no name.
  std::vector<std::string> rows(const std::string& kind, u64 name_offset) const;

  const MappedBinary& libjvm_;
  Target target_;
  std::unordered_map<std::string, Entry> entries_;
  const char* missing_ = nullptr;
};

}  // namespace rootward::hotspot

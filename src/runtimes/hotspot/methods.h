// Names and lines of Java methods, as they were at a sample's time.
#pragma once

#include <deque>

#include "base/hash_map.h"
#include "runtimes/hotspot/unload_watch.h"

namespace rootward::hotspot {

struct Method {
  u64 address = 0;  // Of the Method.
  u64 bytecodes = 0;
  u32 bytecode_size = 0;   // 0 if it is native.
  std::string name;        // package.Class.method
  std::string parameters;  // "(int, java.lang.String[])"
  std::string file;
  std::string line_table;

  // Its class is hidden, or took another's place: it may be unloaded and back again between two reads.
  bool is_fleeting = false;

  // It is the method at `address` for the samples between these times.
  u64 known_from = 0;
  u64 known_until = 0;
  u64 read_for = 0;  // The time of the last sample for which it was read.

  u64 size() const { return name.size() + parameters.size() + file.size() + line_table.size(); }
  bool holds_at(u64 time) const { return time >= known_from && time <= known_until; }
  bool has_bytecode(u64 pointer) const { return pointer - bytecodes < bytecode_size; }
};

// "java/util/Map$Entry" as Java spells it, in UTF-8. A hidden class loses its
// address, so that its name is the same in every run.
std::string java_name(std::string_view internal);

// The descriptor "(I[Ljava/lang/String;)V" gives "(int, java.lang.String[])".
std::string java_parameters(std::string_view descriptor);

class Methods {
 public:
  Methods(const Layout& layout, Target target) : layout_(layout), target_(target), unloads_(layout, target) {}

  // Null if there is none, or if its class was replaced and the sample may have
  // met either. The object lives as long as this one.
  const Method* find(u64 address, u64 time);

  FrameDescription::Line line(const Method& method, u32 bytecode_index) const;

 private:
  struct Class {
    std::string internal_name;  // Empty if it cannot be read.
    std::string name;
    std::string file;
    bool is_hidden = false;  // Or anonymous, as such classes were before Java 15.
    u64 read_at = 0;
  };

  std::optional<Method> read(u64 address, u64 time);
  const Class& class_of(u64 pool, u64 time);
  std::string symbol(u64 address) const;
  std::string pool_symbol(u64 pool, u16 index) const;

  const Layout& layout_;
  Target target_;
  UnloadWatch unloads_;
  std::deque<Method> methods_;
  HashMap<u64, Method*> by_address_;
  HashMap<u64, Class> by_pool_;
};

}  // namespace rootward::hotspot

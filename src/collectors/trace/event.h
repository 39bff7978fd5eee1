// What can be traced, and how its arguments are read.
#pragma once

#include <memory>
#include <vector>

#include "base/result.h"
#include "collectors/trace/tracer_wire.h"
#include "model/profile.h"
#include "os/file.h"

namespace rootward::trace {

struct Constants;

// How a value is shown.
enum class Shape : u8 {
  integer,
  natural,
  hex,
  octal,
  named,
  // The rest are what it points to.
  string,
  strings,
  input,
  output,
  timespec,
  socket_address,
  descriptor_pair,
};

struct Parameter {
  // Where a tracepoint's field lies in its record.
  struct RecordField {
    enum Layout : u8 { scalar, array, dynamic, relative };

    u32 offset = 0;
    u32 size = 0;
    Layout layout = scalar;
  };

  std::string name;
  Shape shape = Shape::hex;
  u8 size = sizeof(u64);  // Of the number, or of each element of an array.
  const Constants* constants = nullptr;
  rw_operand operand{.base = RW_NO_REGISTER, .index = RW_NO_REGISTER};
  RecordField record_field{};
  bool is_shown = true;
};

enum class Origin : u8 { syscall, tracepoint, kprobe, uprobe };

// One place that is traced. Several may have one name, as overloads of a function do.
struct TracedEvent {
  static constexpr u32 kResult = ~u32{0};

  bool is_call() const { return result.has_value(); }

  std::string name;
  Origin origin = Origin::syscall;
  u32 number = 0;     // A system call's, or a tracepoint's id.
  std::string place;  // A kprobe's function, or a uprobe's file.
  u64 offset = 0;     // In that.
  u64 semaphore_offset = 0;
  std::shared_ptr<UniqueFd> file;  // Keeps open the descriptor that `place` names, if it names one.
  std::vector<Parameter> parameters;
  std::optional<Parameter> result;  // For a system call or a return probe.
  bool is_from_glob = false;

  std::optional<bool> with_stack;  // Nothing leaves it to the command.
  bool shows_stack = false;        // A recording has stacks that are not printed.
  u32 max_stack = 0;
  std::vector<u32> factors;  // The parameters, or kResult, whose product is a hit's value.
  Unit unit = Unit::count;
};

using TracedEvents = std::vector<TracedEvent>;

}  // namespace rootward::trace

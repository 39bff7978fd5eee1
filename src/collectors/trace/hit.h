// One hit of a traced event, or one call, with its arguments.
#pragma once

#include "collectors/trace/event.h"

namespace rootward::trace {

// A decoded argument or result.
struct Field {
  // The text of a number is decimal. A symbol is hex, flags and the like, and needs no quotes.
  enum Type : u8 { integer, natural, symbol, text, texts, numbers };

  std::string_view name;
  Type type = symbol;
  u64 number = 0;
  std::string content{};
  std::vector<std::string> items{};
  bool is_cut = false;  // The program's data goes on.
};

struct Hit {
  // The pieces that the BPF program sent in `slot`. Those of the call's end count before those of its start.
  std::vector<Bytes> pieces(u32 slot) const;
  rw_arguments arguments() const;

  std::vector<Field> fields() const;

  // These are for a call, and give nothing, or 0, unless its end was seen.
  std::optional<Field> result_field() const;
  int error() const;
  std::optional<u64> duration() const;

  // The product of the event's factors, or else a call's duration, or else 1.
  i64 value() const;

  const TracedEvent* event = nullptr;
  Sample sample;     // Its time is a call's start. It has a stack if the event is traced with them.
  u64 end_time = 0;  // For what is no call, the same as the start.
  std::optional<u64> result;
  std::vector<u8> details;
  std::vector<u8> late_details;
};

// Told of hits in time order.
class HitListener {
 public:
  virtual ~HitListener() = default;

  // A system call has begun. It stays where it is until on_hit() is called with it.
  virtual void on_entry(const Hit& /*call*/) {}
  virtual void on_hit(const Hit& hit) = 0;
};

// Appends a piece to `details`, as the BPF program would.
void add_detail(u32 slot, Bytes content, std::vector<u8>& details);

// The pieces of `slot`.
std::vector<Bytes> find_details(u32 slot, Bytes details);

}  // namespace rootward::trace

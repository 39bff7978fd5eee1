// Reading a profile in any format that the program reads.
#pragma once

#include <rootward/stack.h>

#include <functional>
#include <map>
#include <optional>

namespace rootward::v1 {

// Later releases may add units.
enum class Unit : std::uint8_t { count, nanoseconds, bytes };

// A sample, a traced event, a wait or a completed call. It is cheap to copy, and may be kept.
class ROOTWARD_API Sample {
 public:
  Stack stack() const;

  // As in "cpu-clock" or "calls".
  std::string event() const;

  // How many samples, hits or calls it stands for. Where periods differ, shares follow value().
  double count() const;

  // The event's own quantity, for all of count(). A call's is its time without its callees.
  std::int64_t value() const;
  Unit unit() const;

  // In nanoseconds on the input's clock; 0 if unknown. Of a call or a wait, its start.
  std::uint64_t time() const;

  // Of a call, with its callees. It is a lower bound if the call's start or end was not seen.
  std::uint64_t duration() const;
  bool start_unseen() const;
  bool end_unseen() const;

  std::optional<std::int32_t> pid() const;
  std::optional<std::int32_t> tid() const;
  std::optional<std::uint32_t> cpu() const;
  std::string thread_name() const;

  // Those of `record --label` or of a pprof sample. After a merge, "host" too.
  std::map<std::string, std::string> labels() const;

 private:
  friend detail::Access;
  Sample() = default;
  struct State;
  std::shared_ptr<const State> state_;
};

using SampleHandler = std::function<void(const Sample&)>;

// What a profile says beside its samples.
class ROOTWARD_API Summary {
 public:
  // "format", "command", "host", "kernel" or "arch", among others. Empty if unknown.
  std::string property(const std::string& name) const;

  // Samples that never arrived.
  std::uint64_t lost() const;

  // Sentences that the user should read with the results: of damage, or of binaries that are missing.
  std::vector<std::string> notes() const;

 private:
  friend detail::Access;
  Summary() = default;
  struct State;
  std::shared_ptr<const State> state_;
};

// Calls `on_sample` for each sample, on this thread, and keeps none. "-" is standard input. A damaged
// input yields what it holds, and a note; one that cannot be read at all throws Error. An exception from
// `on_sample` stops the reading, and is passed on.
ROOTWARD_API Summary read_profile(const std::string& path, const SampleHandler& on_sample,
                                  const Options& options = {});

}  // namespace rootward::v1

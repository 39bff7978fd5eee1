// Opening perf events, and reading their rings.
#pragma once

#include <linux/perf_event.h>

#include <functional>
#include <memory>
#include <vector>

#include "os/file.h"

namespace rootward {

// The arguments of perf_event_open that say what an event watches.
struct EventScope {
  bool is_whole_cpu() const { return pid < 0 || is_cgroup; }

  i32 pid = -1;  // A thread, -1 for all, or a cgroup's descriptor.
  int cpu = -1;
  bool is_cgroup = false;
  bool inherit = false;
  bool starts_at_exec = false;
  bool only_threads = false;  // New threads inherit the event, but new processes do not.
};

// A disabled event on the clock that all our records share.
perf_event_attr base_attribute(u32 type, u64 config);

// An invalid descriptor, with errno set, on failure.
UniqueFd try_perf_event(perf_event_attr attribute, const EventScope& scope);

// 0 if the event opens on this process, else the errno.
int probe_perf_event(const perf_event_attr& attribute);

// A failure comes with its cause and remedy. The descriptor is invalid if the thread has exited or the
// CPU is offline.
Result<UniqueFd> open_perf_event(const perf_event_attr& attribute, const EventScope& scope,
                                 const std::string& event_name);

// One ring for each CPU, shared by all the events on it.
class PerfRings {
 public:
  // Takes the largest size between `least_bytes` and `bytes`, a power of two,
  // that the locked-memory limit allows.
  static Result<PerfRings> create(const std::vector<int>& cpus, u64 bytes, u64 least_bytes, u64 wakeup_bytes);

  // Sends the records of `event`, which was opened on `cpu`, here.
  Result<> adopt(int event, int cpu) const;

  std::vector<int> descriptors() const;
  u64 ring_bytes() const { return ring_bytes_; }

  // The free bytes in the fullest ring.
  u64 least_room() const;

  // A record is valid only during its callback. After each ring, `after_ring` gets the number of bytes that
  // were free in that ring at its fullest.
  void drain(const std::function<void(Bytes record)>& on_record,
             const std::function<void(u64 room)>& after_ring = {});

 private:
  struct Unmap {
    std::size_t size;
    void operator()(perf_event_mmap_page* page) const;
  };

  struct Ring {
    int cpu;
    UniqueFd owner;
    std::unique_ptr<perf_event_mmap_page, Unmap> page;
  };

  std::vector<Ring> rings_;
  u64 ring_bytes_ = 0;
  std::vector<u8> wrapped_;
};

}  // namespace rootward

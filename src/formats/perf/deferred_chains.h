// Holds samples back until the kernel sends their user call chains.
#pragma once

#include <map>

#include "formats/perf/records.h"

namespace rootward::perf {

// Since Linux 6.19, the user side of a sample taken in the kernel can be walked
// later, on the way back to user space. All samples of that visit share a cookie.
class DeferredChains {
 public:
  explicit DeferredChains(EventSink& sink) : sink_(sink) {}

  void hold(const RawSample& raw, u64 cookie);
  void on_chain_record(const Attribute& attribute, Bytes record);

  // Each passes on, without a user side, samples whose chain will not come.
  void give_up_on(i32 tid);
  void give_up();

 private:
  struct Held {
    RawSample raw;
    u64 cookie = 0;
    std::vector<u64> kernel_chain;
  };

  void release(i32 tid, u64 cookie, std::span<const u64> user_chain);

  EventSink& sink_;
  std::map<i32, std::vector<Held>> by_thread_;
  std::size_t words_held_ = 0;
  std::vector<u64> user_chain_;
};

}  // namespace rootward::perf

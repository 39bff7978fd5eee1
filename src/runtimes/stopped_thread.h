// A thread that stands still for a sample, where no BPF program can run. Through it a runtime does what its
// capture.bpf.h would have done.
#pragma once

#include "model/capture.h"

namespace rootward {

class StoppedThread {
 public:
  virtual ~StoppedThread() = default;

  virtual const Registers& registers() const = 0;
  virtual u64 tls_base() const = 0;
  virtual bool is_main_thread() const = 0;

  // Fills all of `into`, or says that it cannot. Small reads near each other are cheap.
  virtual bool read(u64 address, std::span<u8> into) = 0;

  // These two add to the sample. A range is cut at the byte budget.
  virtual void copy_range(u64 start, u64 end) = 0;
  virtual void add_payload(u32 tag, Bytes payload) = 0;

  // Whether no earlier sample of the process has asked about `key`: for what is to be copied only once.
  virtual bool is_new(u64 key) = 0;
};

}  // namespace rootward

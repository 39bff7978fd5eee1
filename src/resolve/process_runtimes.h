// The runtimes of one process.
#pragma once

#include "resolve/capture_settings.h"
#include "resolve/mapped_code.h"

namespace rootward {

class ProcessRuntimes {
 public:
  ProcessRuntimes(const RuntimeList& known, CaptureSettings& settings, Host& host)
      : known_(known), settings_(settings), host_(host) {}

  // Takes each mapping of a file. The file is not read until attach_new().
  void add_mapping(std::shared_ptr<CodeMapping> mapping) { unexamined_.push_back(std::move(mapping)); }

  // Attaches the runtimes of the mappings that are new. Returns whether there were any.
  bool attach_new();

  // Drops the runtimes, so that attach_new() starts them afresh.
  void detach_all();

  // The runtime that steps over frames at `address`, or null. Only the second remembers its answers.
  Runtime* find_claimant(u64 address) const;
  Runtime* claimant(u64 address);
  void forget_claims() { claims_.clear(); }

  // For the native frames of parked tasks, whose walks the runtimes begin themselves.
  static const Capture kNoCapture;

  // Gives each runtime the capture, with only its own payload.
  void begin_walk(const Capture& capture, u64 time, i32 tid);

  // As in Runtime.
  bool begin_chain(u64 time, i32 tid);

  const UnreadRuntime* unread_at(u64 address, CodeOrigin origin) const;

  // As those of Runtime, for all that are attached.
  const Labels* sample_labels() const;
  void list_parked(const std::function<void(const ParkedTask&)>& visit) const;

  bool is_empty() const { return attached_.empty(); }

 private:
  struct Attached {
    std::shared_ptr<CodeMapping> mapping;  // It keeps the RuntimeImage, which must outlive the runtime.
    std::unique_ptr<Runtime> runtime;
    u32 tag = 0;
    std::vector<u8> payload{};
  };

  const RuntimeList& known_;
  CaptureSettings& settings_;
  Host& host_;
  std::vector<std::shared_ptr<CodeMapping>> unexamined_;
  std::vector<Attached> attached_;
  HashMap<u64, Runtime*> claims_;
};

}  // namespace rootward

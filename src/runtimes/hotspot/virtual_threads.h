// A JVM's virtual threads: tells the sampler what to copy of those that run, and lists those that do not.
#pragma once

#include "runtimes/hotspot/parked_threads.h"

namespace rootward::hotspot {

class VirtualThreads {
 public:
  static constexpr u32 kFirstVersion = 21;

  VirtualThreads(MappedBinary libjvm, const Layout& layout, Walker& walker, Host& host)
      : libjvm_(std::move(libjvm)), layout_(layout), walker_(walker), host_(host), budget_(host) {}

  // The first sample of a Java thread completes the plan.
  void learn_from(const Capture& capture);

  void list_parked(const std::function<void(const ParkedTask&)>& visit);

 private:
  bool is_ready();

  const MappedBinary libjvm_;
  const Layout layout_;
  Walker& walker_;
  Host& host_;
  WorkBudget budget_;
  std::optional<Classes> classes_;  // Once the JVM has loaded its first ones.
  std::optional<ObjectLayout> objects_;
  std::optional<ParkedThreads> parked_;
  bool has_set_plan_ = false;
};

}  // namespace rootward::hotspot

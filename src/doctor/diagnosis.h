// What this machine and user can record, found by trying.
#pragma once

#include "os/kernel_settings.h"

namespace rootward {

struct Ability {
  std::string name;
  std::string description;
  std::optional<Error> obstacle;  // Nothing if it works.
  std::string reach{};            // For a capture path: how deep it goes.
  u64 max_frames = 0;             // 0 where the limit is not in frames, like max_bytes.
  u64 max_bytes = 0;
};

struct Advice {
  std::string command;
  std::string effect;
};

struct Diagnosis {
  KernelSettings kernel;
  std::string default_path;        // The name of the one that record takes, or "none".
  std::optional<Error> shortfall;  // Why it is not a better one.
  std::vector<Ability> paths;
  std::vector<Ability> scopes;
  std::vector<Ability> hardware;
  std::vector<std::pair<std::string, i64>> sysctls;
  std::vector<Advice> advice;
  std::vector<Advice> leftovers;  // Settings that an earlier run changed and could not restore.
};

Diagnosis diagnose();

}  // namespace rootward

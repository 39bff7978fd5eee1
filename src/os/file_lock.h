// The lock that a recorder holds on its file, so that no other command replaces the file meanwhile.
#pragma once

#include "os/file.h"

namespace rootward {

// Holds the lock until the descriptor is closed. False if another process has it.
// A file system without locks grants every request.
bool lock_for_recording(int fd);

// Fails if a recorder is writing the file at `path`.
Result<> refuse_if_being_recorded(const std::string& path);

// The error for a file that a recorder is writing.
Error being_recorded(const std::string& path);

}  // namespace rootward

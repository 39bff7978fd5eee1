// The cache of files that debuginfod servers gave for build ids. It is shared with gdb, perf and elfutils.
//
// A request tells a server what runs here, so none is made until the program calls allow_downloads().
#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace rootward::debuginfod {

enum class Kind : u8 { executable, debuginfo };

// Is asked for one download at a time, on the thread that needs the file.
class Downloader {
 public:
  virtual ~Downloader() = default;

  // Writes a resource such as "buildid/ID/debuginfo" to `fd`. False if no server has it. `what` is for
  // the user.
  virtual Result<bool> download(const std::string& resource, int fd, const std::string& what) = 0;
};

// For the rest of the process's life. To be called before any thread is started.
void allow_downloads(Downloader& downloader);
bool are_downloads_allowed();

// The path of a file that was fetched earlier, or nothing.
std::string cached(Kind kind, const std::string& build_id);

// Waits for the file and gives its path. That is empty if downloads are not allowed, or no server has
// the file. `name` is the binary's, for the user. Safe to call from any thread.
Result<std::string> fetch(Kind kind, const std::string& build_id, std::string_view name);

}  // namespace rootward::debuginfod

// Fetches files by build id from the servers that DEBUGINFOD_URLS names.
//
// A request tells a server what runs here, so none is made until the program calls allow_downloads().
#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace rootward::debuginfod {

enum class Kind : u8 { executable, debuginfo };

// Is told of one download at a time, on the thread that needs the file.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual void on_start(const std::string& what) = 0;

  // In bytes; `total` is 0 if unknown. Returning false gives up this download and all later ones.
  virtual bool on_progress(u64 done, u64 total) = 0;

  // `size` is 0 if no file came.
  virtual void on_end(u64 size) = 0;
};

// For the rest of the process's life. To be called before any thread is started.
Result<> allow_downloads(Listener& listener);
bool are_downloads_allowed();

// The path of a file that was fetched earlier, or nothing.
std::string cached(Kind kind, const std::string& build_id);

// Waits for the file and gives its path. That is empty if downloads are not allowed, or no server has
// the file. `name` is the binary's, for the listener. Safe to call from any thread.
Result<std::string> fetch(Kind kind, const std::string& build_id, std::string_view name);

}  // namespace rootward::debuginfod

// The servers that DEBUGINFOD_URLS names, and asking them for a file.
#pragma once

#include "net/http.h"

namespace rootward {

class DebuginfodServers {
 public:
  // In bytes; `total` is 0 if unknown. Returning false gives up this download and all later ones.
  using OnProgress = std::function<bool(u64 done, u64 total)>;

  static Result<DebuginfodServers> from_environment();

  // Asks all servers at once for a resource such as "buildid/ID/debuginfo", and writes the first answer to
  // `fd`. False if each says that it has no such file. http::prepare() must have been called.
  Result<bool> download(const std::string& resource, int fd, const OnProgress& on_progress);

  // Why no server is asked any more, if that is so.
  std::optional<Error> lasting_failure() const;

 private:
  struct Server {
    std::optional<http::Url> url;
    std::string folder;            // Of a file:// address.
    std::optional<Error> failure;  // It could not be reached, and each request would wait as long again.
  };

  std::vector<Server> servers_;
  std::vector<http::Header> headers_;
  int timeout_seconds_ = 0;
  u64 largest_size_ = 0;
  u64 most_seconds_ = 0;
};

}  // namespace rootward

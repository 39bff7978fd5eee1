#include "net/debuginfod_servers.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

namespace rootward {
namespace {

// One file, for which each server has a thread. Nothing can interrupt a thread that waits for a name or a
// connection, so they are detached, and may outlive the download.
struct DownloadRace {
  // The first server to send a byte is the only one that may write.
  Result<> write(std::size_t server, std::string_view piece, u64 size) {
    const std::lock_guard lock(mutex);
    if (is_over || winner.value_or(server) != server) return Error{"another server was quicker"};
    winner = server;
    total = size;
    done += piece.size();
    if (largest_size != 0 && std::max(done, total) > largest_size)
      return Error{"the file is larger than DEBUGINFOD_MAXSIZE"};
    if (const int code = write_all(fd, piece); code != 0)
      return system_error("cannot write to debuginfod's cache", code);
    return {};
  }

  void end(std::size_t server, http::Reply reply) {
    const std::lock_guard lock(mutex);
    if (reply.status == 200 && !reply.failure && winner != server)
      reply.failure = Error{"its answer is empty"};
    replies[server] = std::move(reply);
    has_changed.notify_one();
  }

  bool is_decided() const {
    if (winner) return replies[*winner].has_value();
    return std::all_of(replies.begin(), replies.end(), [](const auto& reply) { return reply.has_value(); });
  }

  std::mutex mutex;
  std::condition_variable has_changed;
  std::vector<std::optional<http::Reply>> replies;
  std::optional<std::size_t> winner;
  int fd = -1;
  u64 largest_size = 0;
  u64 done = 0;
  u64 total = 0;
  bool is_over = false;
};

http::Reply ask_folder(const std::string& path, const http::BodyReader& read_body) {
  const Result<UniqueFd> file = open_for_reading(path);
  if (!file) return {404};
  std::string piece(64 << 10, '\0');
  for (;;) {
    const ssize_t size = ::read(file->get(), piece.data(), piece.size());
    if (size < 0) return {200, system_error("cannot read " + path, errno)};
    if (size == 0) return {200};
    if (const Result<> taken = read_body(std::string_view(piece).substr(0, size), 0); !taken)
      return {200, taken.error()};
  }
}

http::Reply ask_server(const http::Request& request, const http::BodyReader& read_body) {
  sigset_t broken_pipe;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  http::Reply reply = http::get(request, read_body);
  if (!reply.failure && reply.status != 200 && reply.status != 404)
    reply.failure = Error{fmt::format("{} answered with status {}", request.url.origin(), reply.status)};
  return reply;
}

std::string_view debuginfod_setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? trim(value) : "";
}

Result<std::vector<http::Header>> headers_from_file(const std::string& path) {
  std::vector<http::Header> headers;
  if (path.empty()) return headers;
  RW_ASSIGN(const std::string text, read_file(path));
  for (const std::string_view line : split(text, '\n'))
    if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
      headers.push_back(
          {std::string(trim(line.substr(0, colon))), std::string(trim(line.substr(colon + 1)))});
  return headers;
}

}  // namespace

Result<DebuginfodServers> DebuginfodServers::from_environment() {
  DebuginfodServers self;
  std::string_view addresses = debuginfod_setting("DEBUGINFOD_URLS");
  while (!addresses.empty()) {
    std::string address(take_word(addresses));
    // Fedora's list holds words that tell elfutils how to check signatures.
    if (address.starts_with("ima:")) continue;
    if (!address.ends_with('/')) address += '/';
    if (address.ends_with("/buildid/")) address.resize(address.size() - std::string_view("buildid/").size());
    if (address.starts_with("file://")) {
      self.servers_.push_back({.folder = address.substr(std::string_view("file://").size())});
      continue;
    }
    const auto url =
        http::Url::parse(address.find("://") == std::string::npos ? "http://" + address : address);
    // The address may hold a password, so it is not repeated.
    if (!url)
      return usage_error(fmt::format("address {} of DEBUGINFOD_URLS is not valid", self.servers_.size() + 1),
                         "Give http://, https:// or file:// addresses, with spaces between them.");
    self.servers_.push_back({.url = url});
  }
  if (self.servers_.empty())
    return usage_error(
        "--debuginfod needs DEBUGINFOD_URLS, which is not set",
        "Set it to your distribution's server. sudo passes it on with --preserve-env=DEBUGINFOD_URLS.");
  RW_ASSIGN(self.headers_, headers_from_file(std::string(debuginfod_setting("DEBUGINFOD_HEADERS_FILE"))));
  const std::string_view timeout = debuginfod_setting("DEBUGINFOD_TIMEOUT");
  self.timeout_seconds_ = timeout.starts_with('-')
                              ? 0
                              : static_cast<int>(std::min<u64>(parse_unsigned(timeout).value_or(90), 86400));
  self.largest_size_ = parse_unsigned(debuginfod_setting("DEBUGINFOD_MAXSIZE")).value_or(0);
  self.most_seconds_ = parse_unsigned(debuginfod_setting("DEBUGINFOD_MAXTIME")).value_or(0);
  return self;
}

std::optional<Error> DebuginfodServers::lasting_failure() const {
  const bool is_any_left =
      std::any_of(servers_.begin(), servers_.end(), [](const Server& server) { return !server.failure; });
  return is_any_left ? std::nullopt : servers_.front().failure;
}

Result<bool> DebuginfodServers::download(const std::string& resource, int fd, const OnProgress& on_progress) {
  const auto race = std::make_shared<DownloadRace>();
  race->fd = fd;
  race->largest_size = largest_size_;
  race->replies.resize(servers_.size());
  std::unique_lock lock(race->mutex);
  for (std::size_t index = 0; index < servers_.size(); ++index) {
    if (servers_[index].failure) {
      race->replies[index] = {0, servers_[index].failure};
      continue;
    }
    std::thread([race, index, resource, server = servers_[index], headers = headers_,
                 timeout = timeout_seconds_] {
      const auto write = [&](std::string_view piece, u64 total) { return race->write(index, piece, total); };
      if (!server.url) return race->end(index, ask_folder(server.folder + resource, write));
      http::Request request{*server.url, headers, timeout};
      request.url.target += resource;
      race->end(index, ask_server(request, write));
    }).detach();
  }

  const u64 start = monotonic_now();
  std::optional<Error> failure;
  const auto is_decided = [&] { return race->is_decided(); };
  while (!failure && !race->has_changed.wait_for(lock, std::chrono::milliseconds(50), is_decided)) {
    if (most_seconds_ != 0 && (monotonic_now() - start) / 1'000'000'000 >= most_seconds_)
      failure = Error{"the download took longer than DEBUGINFOD_MAXTIME"};
    if (!on_progress(race->done, race->total)) {
      failure = Error{"the download was interrupted"};
      for (Server& server : servers_) server.failure = failure;
    }
  }
  race->is_over = true;
  if (failure) return *failure;

  for (std::size_t index = 0; index < servers_.size(); ++index) {
    const std::optional<http::Reply>& reply = race->replies[index];
    if (!reply || !reply->failure) continue;
    if (reply->status == 0) servers_[index].failure = reply->failure;
    if (!failure && race->winner.value_or(index) == index) failure = reply->failure;
  }
  if (failure) return *failure;
  return race->winner.has_value();
}

}  // namespace rootward

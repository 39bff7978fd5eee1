// Addresses of HTTP servers, and the proxies that lead to them.
#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace rootward::http {

struct Url {
  // Nothing unless `text` is an http or https address.
  static std::optional<Url> parse(const std::string& text);

  // Where a Location header leads from here. Credentials are kept only within one origin.
  std::optional<Url> follow(const std::string& location) const;

  // "https://host:port". It holds no credentials, so it may be shown.
  std::string origin() const;

  bool is_secure() const { return scheme == "https"; }

  std::string scheme;
  std::string host;
  unsigned port = 0;
  std::string target;       // The path and the query.
  std::string credentials;  // "user:password", or empty.
};

// The proxy that http_proxy, https_proxy or all_proxy names for `url`, unless no_proxy exempts it.
Result<std::optional<Url>> proxy_for(const Url& url);

}  // namespace rootward::http

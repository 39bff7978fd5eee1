#include "net/url.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <neon/ne_uri.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace rootward::http {
namespace {

struct UriParts : ne_uri {
  UriParts() : ne_uri{} {}
  UriParts(const UriParts&) = delete;
  UriParts& operator=(const UriParts&) = delete;
  ~UriParts() { ne_uri_free(this); }
};

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = static_cast<char>(std::tolower(static_cast<u8>(c)));
  return out;
}

std::optional<Url> url_from(const ne_uri& parts) {
  if (parts.scheme == nullptr || parts.host == nullptr || *parts.host == '\0' || parts.port > 65535)
    return std::nullopt;
  Url url{.scheme = lower_case(parts.scheme), .host = lower_case(parts.host), .target = parts.path};
  if (url.scheme != "http" && url.scheme != "https") return std::nullopt;
  url.port = parts.port != 0 ? parts.port : ne_uri_defaultport(url.scheme.c_str());
  if (url.target.empty()) url.target = "/";
  if (parts.query != nullptr) url.target.append("?").append(parts.query);
  if (parts.userinfo != nullptr) {
    const std::unique_ptr<char, void (*)(void*)> plain(ne_path_unescape(parts.userinfo), std::free);
    if (!plain) return std::nullopt;
    url.credentials = plain.get();
    if (url.credentials.find(':') == std::string::npos) url.credentials += ':';
  }
  return url;
}

// The value of the first of these variables that has one.
std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names)
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  return "";
}

std::string_view without_brackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

// `network` is such as 10.0.0.0/8.
bool is_in_network(const std::string& host, std::string_view network) {
  const std::size_t slash = network.find('/');
  const int family = host.find(':') != std::string::npos ? AF_INET6 : AF_INET;
  const std::optional<u64> bits = parse_unsigned(network.substr(slash + 1));
  std::array<u8, 16> address{};
  std::array<u8, 16> first{};
  if (!bits || *bits > 8 * address.size() || ::inet_pton(family, host.c_str(), address.data()) != 1 ||
      ::inet_pton(family, std::string(network.substr(0, slash)).c_str(), first.data()) != 1)
    return false;
  for (u64 bit = 0; bit < *bits; ++bit)
    if (((address[bit / 8] ^ first[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  return true;
}

bool is_exempt_from_proxy(const std::string& host) {
  std::string exemptions = lower_case(first_variable({"no_proxy", "NO_PROXY"}));
  std::replace(exemptions.begin(), exemptions.end(), ' ', ',');
  for (std::string_view entry : split(exemptions, ',')) {
    if (entry.starts_with('.')) entry.remove_prefix(1);
    if (entry == "*" || host == without_brackets(entry) || host.ends_with("." + std::string(entry)) ||
        (entry.find('/') != std::string_view::npos && is_in_network(host, entry)))
      return true;
  }
  return false;
}

}  // namespace

std::optional<Url> Url::parse(const std::string& text) {
  UriParts parts;
  return ne_uri_parse(text.c_str(), &parts) == 0 ? url_from(parts) : std::nullopt;
}

std::optional<Url> Url::follow(const std::string& location) const {
  UriParts base;
  UriParts relative;
  UriParts resolved;
  if (ne_uri_parse((origin() + target).c_str(), &base) != 0 || ne_uri_parse(location.c_str(), &relative) != 0)
    return std::nullopt;
  std::optional<Url> next = url_from(*ne_uri_resolve(&base, &relative, &resolved));
  if (next && next->origin() == origin()) next->credentials = credentials;
  return next;
}

std::string Url::origin() const {
  const bool is_usual_port = port == ne_uri_defaultport(scheme.c_str());
  return fmt::format("{}://{}{}", scheme, host, is_usual_port ? "" : fmt::format(":{}", port));
}

Result<std::optional<Url>> proxy_for(const Url& url) {
  // HTTP_PROXY is left out by custom: under CGI, a request's header sets it.
  const std::string named = url.is_secure()
                                ? first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                                : first_variable({"http_proxy", "all_proxy", "ALL_PROXY"});
  if (named.empty() || is_exempt_from_proxy(std::string(without_brackets(url.host))))
    return std::optional<Url>();
  std::optional<Url> proxy = Url::parse(named.find("://") == std::string::npos ? "http://" + named : named);
  if (!proxy || proxy->is_secure())
    return Error{"the proxy in " + url.scheme + "_proxy or all_proxy is not an http:// address",
                 "Name an HTTP proxy, or put the server in no_proxy."};
  return proxy;
}

}  // namespace rootward::http

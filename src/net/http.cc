#include "net/http.h"

#include <fmt/core.h>
#include <neon/ne_request.h>
#include <neon/ne_session.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "os/file.h"

namespace rootward::http {
namespace {

constexpr int kMostRedirects = 10;

// Where Debian, Red Hat, SUSE and Alpine keep the authorities that the machine trusts.
constexpr const char* kCertificateLists[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                             "/etc/ssl/cert.pem"};

std::string_view fallback_list;

std::string list_of_certificates() {
  if (const char* path = std::getenv("SSL_CERT_FILE"); path != nullptr && *path != '\0')
    return read_file_or_empty(path);
  for (const char* path : kCertificateLists)
    if (Result<std::string> list = read_file(path)) return std::move(*list);
  return std::string(fallback_list);
}

std::vector<ne_ssl_certificate*> parse_certificates(std::string_view list) {
  constexpr std::string_view kStart = "-----BEGIN CERTIFICATE-----";
  std::vector<ne_ssl_certificate*> certificates;
  for (std::size_t at = list.find(kStart); at != std::string_view::npos; at = list.find(kStart, at)) {
    at += kStart.size();
    std::string base64(list.substr(at, list.find('-', at) - at));
    std::erase_if(base64, [](u8 c) { return c <= ' '; });
    if (ne_ssl_certificate* certificate = ne_ssl_cert_import(base64.c_str()))
      certificates.push_back(certificate);
  }
  return certificates;
}

// They are never freed, since a request that was given up may still run as the process exits.
const std::vector<ne_ssl_certificate*>& trusted_authorities() {
  static const auto* const kAuthorities = new std::vector(parse_certificates(list_of_certificates()));
  return *kAuthorities;
}

std::string basic_authorization(const std::string& credentials) {
  const std::unique_ptr<char, void (*)(void*)> encoded(
      ne_base64(as_bytes(credentials).data(), credentials.size()), std::free);
  return std::string("Basic ") + encoded.get();
}

// One request, on a connection of its own.
class Exchange {
 public:
  Exchange(const Request& request, const std::optional<Url>& proxy)
      : url_(request.url), session_(ne_session_create(url_.scheme.c_str(), url_.host.c_str(), url_.port)) {
    ne_set_useragent(session_, "rootward");
    ne_set_connect_timeout(session_, request.timeout_seconds);
    ne_set_read_timeout(session_, request.timeout_seconds);
    if (url_.is_secure())
      for (const ne_ssl_certificate* authority : trusted_authorities())
        ne_ssl_trust_cert(session_, authority);
    if (proxy) use_proxy(*proxy);
    request_ = ne_request_create(session_, "GET", url_.target.c_str());
    if (!url_.credentials.empty())
      ne_add_request_header(request_, "Authorization", basic_authorization(url_.credentials).c_str());
    for (const Header& header : request.headers)
      ne_add_request_header(request_, header.name.c_str(), header.value.c_str());
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    ne_request_destroy(request_);
    ne_session_destroy(session_);
  }

  // Sends it, and waits for the response's headers. Gives its status.
  Result<int> begin() {
    if (ne_begin_request(request_) != NE_OK) return last_failure();
    return ne_get_status(request_)->code;
  }

  std::string header(const char* name) const {
    const char* value = ne_get_response_header(request_, name);
    return value != nullptr ? value : "";
  }

  Result<> pass_body_to(const BodyReader& read_body) {
    const u64 total = parse_unsigned(header("Content-Length")).value_or(0);
    std::string piece(64 << 10, '\0');
    for (;;) {
      const ssize_t size = ne_read_response_block(request_, piece.data(), piece.size());
      if (size < 0) return last_failure();
      if (size == 0) return {};
      RW_TRY(read_body(std::string_view(piece).substr(0, size), total));
    }
  }

 private:
  // neon's own authentication needs Kerberos, which has no static archive.
  void use_proxy(const Url& proxy) {
    ne_session_proxy(session_, proxy.host.c_str(), proxy.port);
    if (proxy.credentials.empty()) return;
    proxy_authorization_ = basic_authorization(proxy.credentials);
    const auto authorize = [](ne_request* request, void* data, const char* method, const char* /*target*/) {
      const auto& self = *static_cast<const Exchange*>(data);
      // What goes through a tunnel is for the server, which must not see this.
      if (!self.url_.is_secure() || std::string_view(method) == "CONNECT")
        ne_add_request_header(request, "Proxy-Authorization", self.proxy_authorization_.c_str());
    };
    ne_hook_create_request(session_, authorize, this);
  }

  Error last_failure() const {
    return {fmt::format("{}: {}", url_.origin(), printable(ne_get_error(session_)))};
  }

  const Url url_;
  ne_session* const session_;
  ne_request* request_ = nullptr;
  std::string proxy_authorization_;
};

}  // namespace

void prepare(std::string_view fallback_certificates) {
  fallback_list = fallback_certificates;
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // neon ignores SIGPIPE for the whole process, which a launched command would inherit.
  struct sigaction before {};
  ::sigaction(SIGPIPE, nullptr, &before);
  ne_sock_init();
  ::sigaction(SIGPIPE, &before, nullptr);
}

Reply get(Request request, const BodyReader& read_body) {
  for (int redirects = 0;; ++redirects) {
    const Result<std::optional<Url>> proxy = proxy_for(request.url);
    if (!proxy) return {0, proxy.error()};
    Exchange exchange(request, *proxy);
    const Result<int> status = exchange.begin();
    if (!status) return {0, status.error()};
    if (*status == 200)
      if (const Result<> body = exchange.pass_body_to(read_body); !body) return {*status, body.error()};
    const std::string location = exchange.header("Location");
    if (*status / 100 != 3 || location.empty()) return {*status};

    const std::string origin = request.url.origin();
    const std::optional<Url> next = request.url.follow(location);
    if (redirects == kMostRedirects) return {*status, Error{origin + " redirects without end"}};
    if (!next || (request.url.is_secure() && !next->is_secure()))
      return {*status, Error{origin + " redirects to an address that is not " + request.url.scheme}};
    if (next->origin() != origin) request.headers.clear();
    request.url = *next;
  }
}

}  // namespace rootward::http

// An HTTP client, with neon and OpenSSL. A server's certificate is always verified.
#pragma once

#include <functional>
#include <vector>

#include "base/bytes.h"
#include "net/url.h"

namespace rootward::http {

// To be called before any thread is started. The authorities in `fallback_certificates`, which is PEM text
// that outlives all requests, are trusted only on a machine that has no list of its own.
void prepare(std::string_view fallback_certificates);

struct Header {
  std::string name;
  std::string value;
};

struct Request {
  Url url;
  std::vector<Header> headers;  // A redirect to another origin drops them.
  int timeout_seconds = 0;      // For connecting, and for each silence after that; 0 for none.
};

// Is given each piece of the body of a 200 response, and the whole body's size, or 0 if that is unknown.
using BodyReader = std::function<Result<>(std::string_view piece, u64 total)>;

struct Reply {
  int status = 0;  // 0 if the server could not be reached or trusted, or did not answer.
  std::optional<Error> failure;
};

// Follows redirects, but none from https to http. It blocks, and the caller's thread must block SIGPIPE.
Reply get(Request request, const BodyReader& read_body);

}  // namespace rootward::http

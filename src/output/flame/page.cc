#include "output/flame/page.h"

#include <libdeflate.h>

#include <algorithm>
#include <memory>

#include "output/flame/markup.h"
#include "output/flame/payload.h"

namespace rootward {

// Embedded by generated.cmake.
std::string_view viewer_script();
std::string_view viewer_style();

namespace flame {
namespace {

// The policy has the browser itself refuse every request.
constexpr std::string_view kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="Rootward">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 8 8'%3E%3Cpath
 fill='%23e8862a' d='M0 0h8v2H0zm0 3h6v2H0zm0 3h3v2H0z'/%3E%3C/svg%3E">
)";

// Deflate is what browsers can undo by themselves.
std::string compress_for_browser(std::string_view bytes) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(2), libdeflate_free_compressor);
  std::string packed(libdeflate_zlib_compress_bound(compressor.get(), bytes.size()), '\0');
  packed.resize(
      libdeflate_zlib_compress(compressor.get(), bytes.data(), bytes.size(), packed.data(), packed.size()));
  return packed;
}

std::string to_base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out((bytes.size() + 2) / 3 * 4, '=');
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    u32 bits = 0;
    for (std::size_t i = 0; i < count; ++i) bits |= u32{static_cast<u8>(bytes[at + i])} << (16 - 8 * i);
    for (std::size_t i = 0; i <= count; ++i) out[at / 3 * 4 + i] = kDigits[bits >> (18 - 6 * i) & 63];
  }
  return out;
}

}  // namespace

// No name from the profile is ever parsed as HTML: all are inside the base64.
void write_page(const Graph& graph, OutputFile& out) {
  out.write(kPageHead);
  out.write("<title>" + escape_markup(graph.title) + "</title>\n<style>");
  out.write(viewer_style());
  out.write("</style>\n<body>\n<noscript>This flame graph needs JavaScript.</noscript>\n");
  out.write(R"(<script id="payload" type="application/octet-stream">)");
  out.write(to_base64(compress_for_browser(encode_payload(graph))));
  out.write("</script>\n<script>");
  out.write(viewer_script());
  out.write("</script>\n</html>\n");
}

}  // namespace flame
}  // namespace rootward

#include "output/flame/markup.h"

#include "base/text.h"

namespace rootward::flame {

std::string escape_markup(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string out;
  for (const char each : valid) {
    if (each == '&')
      out += "&amp;";
    else if (each == '<')
      out += "&lt;";
    else if (each == '>')
      out += "&gt;";
    else if (static_cast<u8>(each) < 0x20 && each != '\n')
      out += "\uFFFD";
    else if ((each == '\xbe' || each == '\xbf') && out.ends_with("\xef\xbf"))
      out += '\xbd';  // U+FFFE and U+FFFF are valid UTF-8, but not valid XML.
    else
      out += each;
  }
  return out;
}

}  // namespace rootward::flame

#include "base/limits.h"

#include <cstdlib>

#include "base/text.h"

namespace rootward::limits {

bool is_input_trusted() {
  const char* setting = std::getenv("ROOTWARD_TRUST_INPUT");
  return setting != nullptr && std::string_view(setting) == "1";
}

u64 most_for(u64 stored, u64 per_byte) {
  const bool is_unlimited = is_input_trusted() || stored > (~u64{0} - kBaseExpansion) / per_byte;
  return is_unlimited ? ~u64{0} : kBaseExpansion + stored * per_byte;
}

std::string passed(std::string_view what, std::string_view limit) {
  return std::string(what).append(" passes the limit of ").append(limit);
}

void refuse(std::string_view what, std::string_view limit, std::string remedy) {
  throw Exceeded({passed(what, limit), std::move(remedy)});
}

void check_depth(u64 frames) {
  if (frames > kDeepestStack)
    refuse("a stack", with_commas(kDeepestStack) + " frames",
           "Write the profile again with recursion folded, or with fewer frames.");
}

void check_inlined(u64 functions) {
  if (functions > kMostInlined)
    refuse("a frame", with_commas(kMostInlined) + " inlined functions",
           "Write the profile again without inlined functions.");
}

void check_names(u64 bytes) {
  if (bytes > kLongestLine) refuse("a frame's name", format_size(kLongestLine), "Shorten the name.");
}

}  // namespace rootward::limits

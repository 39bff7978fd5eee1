#include "model/events.h"

namespace rootward {

bool is_anonymous(std::string_view mapping_path) {
  for (const std::string_view prefix :
       {"//anon", "[anon", "[heap]", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV"})
    if (mapping_path.starts_with(prefix)) return true;
  return mapping_path.empty();
}

}  // namespace rootward

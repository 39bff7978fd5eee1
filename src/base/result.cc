#include "base/result.h"

#include <system_error>

namespace rootward {

Error usage_error(std::string message, std::string remedy) {
  return {std::move(message), std::move(remedy), true};
}

Error system_error(const std::string& what, int code, std::string remedy) {
  return {what + ": " + std::generic_category().message(code), std::move(remedy)};
}

}  // namespace rootward

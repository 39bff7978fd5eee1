// Calls functions that the kernel's return probes would harm or miss.
//   returns throw: `may_throw` returns twice and throws twice, once of each through `throws_in_tail`
//   returns deep:  101 nested calls of `nest`
#include <cstring>
#include <stdexcept>

extern "C" __attribute__((noipa)) long may_throw(long number) {
  if (number < 0) throw std::runtime_error("negative");
  return number + 1;
}

extern "C" __attribute__((noipa)) long throws_in_tail(long number) { return may_throw(number); }

extern "C" __attribute__((noipa)) long nest(long depth) {
  const volatile long below = depth > 0 ? nest(depth - 1) : 0;
  return below + 1;
}

int main(int /*count*/, char** arguments) {
  if (std::strcmp(arguments[1], "deep") == 0) return nest(100) == 101 ? 0 : 1;
  for (const long number : {-1, 6}) {
    for (auto* function : {may_throw, throws_in_tail}) {
      try {
        function(number);
      } catch (const std::runtime_error&) {
      }
    }
  }
}

// C++ names to probe, and a USDT marker that is reached only while its semaphore is raised.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

unsigned short shop_sale_semaphore __attribute__((section(".probes")));

namespace shop {

template <class First, class Second>
struct Pair {
  __attribute__((noipa)) static int add(First first, Second second) { return first + second; }
};

__attribute__((noipa)) int price(int count) { return count; }
__attribute__((noipa)) int price(const char* name) { return name[0]; }

}  // namespace shop

int main() {
  if (*static_cast<volatile unsigned short*>(&shop_sale_semaphore) != 0) STAP_PROBE1(shop, sale, 5);
  return shop::price(0) + shop::price("") + shop::Pair<int, char>::add(0, 0);
}

// Functions whose names are hard to get right: inlined, local, cold and aliased ones.
// names [ROUNDS [wait]]
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define INLINED __attribute__((always_inline)) inline

volatile int sink;

namespace shop {
struct Till {
  INLINED void ring(int price) { sink = sink * 7 + price; }
};

namespace {
struct Basket {
  INLINED void weigh(int grams) { Till().ring(grams + sink); }
};
}  // namespace

template <class T>
__attribute__((noinline)) void checkout(T items) {
  const auto scan = [](int item) __attribute__((always_inline)) { Basket().weigh(item); };
  for (T item = 0; item < items; ++item) scan(item);
}
}  // namespace shop

extern "C" {
__attribute__((noinline)) void __real_work(int* values, int count) { std::sort(values, values + count); }
void work(int*, int) __attribute__((weak, alias("__real_work")));

__attribute__((noinline, cold)) void complain(const char* text) { std::puts(text); }

__attribute__((noinline)) int hidden(const char* text) {
  if (std::strlen(text) > 4000) {
    complain(text);
    sink = std::atoi(text);
  }
  return sink;
}
}

int main(int count, char** arguments) {
  int values[100];
  for (int& value : values) value = hidden(arguments[0]);
  work(values, count);
  shop::checkout<long>(count > 1 ? std::atol(arguments[1]) : 0);
  if (count > 2) std::getchar();
}

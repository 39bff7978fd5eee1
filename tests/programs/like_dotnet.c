// like_dotnet compiled|precompiled: exports what .NET's runtime does, and spends its time as that would,
// in anonymous memory or in a file that is not ELF.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const char __start_managed[], __stop_managed[];  // NOLINT: the linker names them.

__attribute__((section("managed"), used)) static void spin(void) {
  for (volatile long count = 0; count < 200000000; ++count) {
  }
}

int coreclr_execute_assembly(int is_precompiled) {
  const size_t size = __stop_managed - __start_managed;
  const int file = open("library.dll", O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (write(file, __start_managed, size) < 0) return 1;
  char* code =
      mmap(0, size, PROT_READ | PROT_WRITE | PROT_EXEC,
           is_precompiled ? MAP_PRIVATE : MAP_PRIVATE | MAP_ANONYMOUS, is_precompiled ? file : -1, 0);
  if (code == MAP_FAILED) return 1;
  if (!is_precompiled) memcpy(code, __start_managed, size);
  __builtin___clear_cache(code, code + size);
  ((void (*)(void))code)();
  return 0;
}

int main(int count, char** words) { return coreclr_execute_assembly(count > 1 && words[1][0] == 'p'); }

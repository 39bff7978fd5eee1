// With -DNAME=..., a library whose function of that name spins. Otherwise:
// reloaded LIBRARY SOURCE...: copies each source over LIBRARY in place, loads it, and runs it from
// `run_first` or `run_second`.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

#ifdef NAME
__attribute__((noipa)) static void NAME(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 6; clock() < end;)
    for (volatile int i = 0; i < 100000; i++) continue;
}

void (*const entry)(void) = NAME;
#else
typedef void (*Entry)(void);

__attribute__((noipa)) static int run_first(Entry entry) { return entry(), 1; }
__attribute__((noipa)) static int run_second(Entry entry) { return entry(), 2; }

int main(int count, char** arguments) {
  for (int i = 2; i < count; i++) {
    const int file = open(arguments[1], O_WRONLY | O_CREAT, 0755);
    sendfile(file, open(arguments[i], O_RDONLY), NULL, 1 << 20);
    close(file);
    void* library = dlopen(arguments[1], RTLD_NOW);
    (i == 2 ? run_first : run_second)(*(Entry*)dlsym(library, "entry"));
    dlclose(library);
  }
}
#endif

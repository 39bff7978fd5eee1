// own_loader HOW MILLISECONDS FILE [OFFSET]: runs own_library.c's library, which lies at OFFSET of FILE.
//
//   map        maps its segments from the file
//   read       reads them into anonymous memory
//   forget     the same, and deletes the file
//   replace    has dlopen load it, and then maps generated code over its text
//   move       has dlopen load and unload it, and then moves generated code to where it was
//   overwrite  reads it and runs it, and then overwrites its text with generated code
//
// Generated code is called from run_generated, once a line or the end of the input has come.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "outlast.h"

typedef void Run(int (*goes_on)(void));

enum { kAllRights = PROT_READ | PROT_WRITE | PROT_EXEC };
static clock_t deadline;

static int goes_on(void) { return clock() < deadline; }

static Run* load(const char* path, off_t offset, int maps) {
  const int file = open(path, O_RDONLY);
  ElfW(Ehdr) header;
  if (pread(file, &header, sizeof header, offset) < 0) abort();
  char* base = mmap(0, 1 << 20, maps ? PROT_NONE : kAllRights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int index = 0; index < header.e_phnum; index++) {
    ElfW(Phdr) each;
    if (pread(file, &each, sizeof each, offset + header.e_phoff + index * sizeof each) < 0) abort();
    if (each.p_type != PT_LOAD) continue;
    const size_t slack = each.p_vaddr % getpagesize();
    if (maps)
      (void)mmap(base + each.p_vaddr - slack, each.p_filesz + slack,
                 PROT_READ | (each.p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED, file,
                 offset + each.p_offset - slack);
    else if (pread(file, base + each.p_vaddr, each.p_filesz, offset + each.p_offset) < 0)
      abort();
  }
  close(file);
  return (Run*)(base + header.e_entry);
}

static __attribute__((noipa)) void run_generated(char* place) {
#ifdef __x86_64__
  // push %rbp; mov %rsp, %rbp; mov $0x200000, %eax; 1: dec %eax; jnz 1b; pop %rbp; ret
  static const char code[] = "\x55\x48\x89\xe5\xb8\0\0\x20\0\xff\xc8\x75\xfc\x5d\xc3";
#else
  // stp x29, x30, [sp, -16]!; mov x29, sp; mov w0, 0x200000; 1: subs w0, w0, 1; b.ne 1b; ldp ...; ret
  static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0x52a00400, 0x71000400,
                                  0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif
  memcpy(place, code, sizeof code);
  __builtin___clear_cache(place, place + sizeof code);
  while (goes_on()) ((void (*)(void))place)();
}

int main(int count, char** words) {
  if (count < 4) return 2;
  const char* how = words[1];
  const int replaces = strcmp(how, "replace") == 0, moves = strcmp(how, "move") == 0;
  void* library = replaces || moves ? dlopen(words[3], RTLD_NOW) : NULL;
  Run* run = library ? (Run*)dlsym(library, "plugin_run")
                     : load(words[3], count > 4 ? atol(words[4]) : 0, strcmp(how, "map") == 0);
  if (strcmp(how, "forget") == 0) unlink(words[3]);
  deadline = atol(words[2]) * 1000;
  run(goes_on);
  deadline *= 2;
  const size_t size = getpagesize();
  void* page = (void*)((size_t)run & -size);
  if (library || strcmp(how, "overwrite") == 0) {
    (void)getchar();
    void* fresh = mmap(replaces ? page : NULL, size, kAllRights,
                       MAP_PRIVATE | MAP_ANONYMOUS | (replaces ? MAP_FIXED : 0), -1, 0);
    if (moves &&
        (dlclose(library) != 0 || mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page) != page))
      abort();
    run_generated((char*)run);
  }
  outlast_recorder();
  return 0;
}

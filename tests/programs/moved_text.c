// moved_text HOW MILLISECONDS: replaces its own text with a copy, says so, and spins in main;outer;inner.
//
// HOW is where the copy lies: "anonymous", "memfd", "deleted" for a file, or "hugetlb". With "everything",
// no mapping of the program's file is left but its data. With "nowhere", nothing moves.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "outlast.h"

extern const ElfW(Ehdr) __ehdr_start;
static volatile long sink;

static __attribute__((noipa)) void inner(void) {
  for (int i = 0; i < 2000000; i++) sink += i;
}

static __attribute__((noipa)) void outer(long milliseconds) {
  while (clock() < milliseconds * 1000) inner();
}

static int new_file(const char* how) {
  if (strcmp(how, "deleted") == 0) return open(".", O_TMPFILE | O_RDWR, 0600);
  if (strcmp(how, "hugetlb") == 0) return memfd_create("text", MFD_HUGETLB);
  return strcmp(how, "memfd") == 0 ? memfd_create("text", 0) : -1;
}

static void move(char* start, size_t used, const char* how, int rights) {
  const size_t page = strcmp(how, "hugetlb") == 0 ? 2 << 20 : (size_t)getpagesize();
  const size_t size = (used + page - 1) / page * page;
  const int file = new_file(how);
  if (file >= 0 && ftruncate(file, size) != 0) abort();
  char* copy =
      mmap(0, size, PROT_READ | PROT_WRITE, file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
  memcpy(copy, start, used);
  if (file >= 0) {
    if (mmap(start, size, rights, MAP_SHARED | MAP_FIXED, file, 0) != start) abort();
    close(file);
    return;
  }
  // The kernel tells a profiler of mprotect, but not of mremap.
  mprotect(copy, size, rights | PROT_WRITE);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start) abort();
  mprotect(start, size, rights);
}

int main(int count, char** words) {
  if (count != 3) return 2;
  char* base = (char*)&__ehdr_start;
  const ElfW(Phdr)* segments = (const ElfW(Phdr)*)(base + __ehdr_start.e_phoff);
  const ElfW(Phdr)* first = NULL;
  for (const ElfW(Phdr)* each = segments; each < segments + __ehdr_start.e_phnum; each++) {
    if (each->p_type != PT_LOAD || (each->p_flags & PF_W) != 0) continue;
    if (first == NULL) first = each;
    const size_t slack = each->p_vaddr % getpagesize();
    const int is_text = (each->p_flags & PF_X) != 0;
    if (is_text ? strcmp(words[1], "nowhere") != 0 : strcmp(words[1], "everything") == 0)
      move(base + (each->p_vaddr - first->p_vaddr) - slack, each->p_memsz + slack, words[1],
           is_text ? PROT_READ | PROT_EXEC : PROT_READ);
  }
  puts("moved");
  fflush(stdout);
  outer(atol(words[2]));
  outlast_recorder();
  return 0;
}

// As outlast.js, for a program in C.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void outlast_recorder(void) {
  const char* recorder = getenv("RECORDER");
  if (recorder == NULL) return;
  char path[64];
  snprintf(path, sizeof path, "/proc/%s/exe", recorder);
  kill(getppid(), SIGUSR1);
  while (access(path, F_OK) == 0) usleep(20000);
}

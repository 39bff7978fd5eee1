// count_signals NUMBER [alone]: prints a line for each such signal, until its input ends.
// With `alone`, it leaves its parent's process group first.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void on_signal(int number) {
  (void)number;
  if (write(STDOUT_FILENO, "signal\n", 7) != 7) _exit(1);
}

int main(int count, char** arguments) {
  if (count > 2) setpgid(0, 0);
  const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigaction((int)strtol(arguments[1], NULL, 10), &action, NULL);
  char byte = 0;
  return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 0;
}

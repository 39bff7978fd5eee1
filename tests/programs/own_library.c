// A library for own_loader.c. It needs no relocation, and is linked with plugin_run as its entry.
static __attribute__((noipa)) void plugin_inner(void) {
  for (volatile int i = 0; i < 2000000; i++) continue;
}

void plugin_run(int (*goes_on)(void)) {
  while (goes_on()) plugin_inner();
}

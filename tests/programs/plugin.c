// A library whose one inner function has the name and frame size that the build gives it.
#include "spin.h"

#ifndef NAME
#define NAME inner
#define ROOM 8
#endif

static NOINLINE void NAME(void (*callback)(void)) {
  volatile char room[ROOM];
  room[0] = 0;
  callback();
  room[1] = room[0];
}

void enter(void (*callback)(void)) {
  NAME(callback);
  AFTER_CALL();
}

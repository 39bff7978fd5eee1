#include "stepped.h"

int main(void) {
  exercise();
  never_returns();
}

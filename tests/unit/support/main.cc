#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

int main(int argc, char** argv) {
  // Property tests repeat themselves unless another seed is asked for.
  setenv("RC_PARAMS", "seed=1", 0);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (std::getenv("CI") != nullptr && testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    std::cerr << "No test may skip in CI.\n";
    return 1;
  }
  return status;
}

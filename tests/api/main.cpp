#include <gmock/gmock.h>

#include "fanfold/fanfold.hpp"

int main(int argc, char** argv) {
  fanfold::init(argc, argv);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

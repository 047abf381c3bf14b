fanfold_find(GTest "libgtest-dev libgmock-dev" "gtest gmock" CONFIG)
fanfold_find(rapidcheck librapidcheck-dev rapidcheck)
include(GoogleTest)

if(TARGET fanfold_common_headers)
  target_link_libraries(fanfold_common_headers PRIVATE GTest::gmock)
  target_precompile_headers(fanfold_common_headers PRIVATE <gmock/gmock.h>)
endif()

foreach(layer value transport fold table journal staging pool run group view command launch batch api sim fuzz)
  add_subdirectory(${layer})
endforeach()

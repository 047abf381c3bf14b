fanfold_find(GTest "libgtest-dev libgmock-dev" "gtest gmock" CONFIG)
fanfold_find(rapidcheck librapidcheck-dev rapidcheck)
include(GoogleTest)

foreach(layer base value engine fold table journal map view command api)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()

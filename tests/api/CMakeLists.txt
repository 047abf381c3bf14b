fanfold_test(api main.cpp)
target_compile_definitions(api_test PRIVATE FANFOLD_FORMAT_1_FOLDER="${PROJECT_SOURCE_DIR}/tests/compatibility/format-1/cpp/run")

# For the tests of pools across hosts.
add_executable(named_sum named_sum.cpp)
target_link_libraries(named_sum PRIVATE fanfold::fanfold)
set_target_properties(named_sum PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Unoptimised, with line tables only: compiling takes far longer than the tests run.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
add_compile_options(-fsanitize=${FANFOLD_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${FANFOLD_SANITIZE})
add_compile_definitions(_GLIBCXX_ASSERTIONS)

# The fuzzers use these same libraries, so that they need no build of their own. Unlike
# -fsanitize=fuzzer-no-link, these flags need no precompiled header of their own either.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND FANFOLD_SANITIZE MATCHES address)
  set(fanfold_fuzz_coverage -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endif()

# Libraries and programs can share a precompiled header only if both are compiled the same way.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_options(-fPIC)

file(CONFIGURE OUTPUT common_headers.cpp CONTENT "")
add_library(fanfold_common_headers OBJECT ${PROJECT_BINARY_DIR}/common_headers.cpp)
target_link_libraries(fanfold_common_headers PRIVATE Threads::Threads)
target_precompile_headers(fanfold_common_headers PRIVATE
  <algorithm> <chrono> <complex> <filesystem> <functional> <map> <memory> <mutex> <optional> <span> <string>
  <thread> <variant> <vector>)

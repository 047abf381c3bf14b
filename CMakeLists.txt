cmake_minimum_required(VERSION 3.25)
project(fanfold VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Crash-proof, repeatable map and fold")

option(FANFOLD_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Contraction would make a fold's bits depend on the processor.
add_compile_options(-ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wshadow -Wconversion
                    -Wno-sign-conversion -Wno-missing-field-initializers)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(layer base value engine fold table journal map view command api cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(FANFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

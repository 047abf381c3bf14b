cmake_minimum_required(VERSION 3.25)
project(fanfold VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Crash-proof, repeatable map and fold")

option(FANFOLD_PYTHON "Build the Python module" OFF)
option(FANFOLD_EXAMPLES "Build the examples" OFF)
option(FANFOLD_BENCH "Build the benchmarks' programs" OFF)
option(FANFOLD_TESTS "Build the C++ tests" OFF)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

set(fanfold_library_layers base value engine fold table journal map view api)
foreach(layer IN LISTS fanfold_library_layers ITEMS command cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(NOT SKBUILD)
  include(cmake/library.cmake)
endif()
include(cmake/install.cmake)

if(FANFOLD_PYTHON)
  add_subdirectory(python)
endif()

block()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(FANFOLD_EXAMPLES)
    add_subdirectory(examples/trajectories)
  endif()
  if(FANFOLD_BENCH AND EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
    add_subdirectory(bench)
  endif()
endblock()

fanfold_target_for_folders(product)

if(FANFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

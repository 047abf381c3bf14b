# libfanfold, what C++ programs link: the api layer and all the layers below it, as one shared library.
add_library(fanfold SHARED)
add_library(fanfold::fanfold ALIAS fanfold)

foreach(layer IN LISTS fanfold_library_layers)
  target_sources(fanfold PRIVATE $<TARGET_OBJECTS:fanfold_${layer}>)
endforeach()

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_libraries(fanfold PRIVATE fanfold_api)
target_link_options(fanfold PRIVATE LINKER:--version-script=${exports})
if(NOT FANFOLD_SANITIZE) # Clang leaves a sanitizer's runtime to the program.
  target_link_options(fanfold PRIVATE LINKER:--no-undefined)
endif()
target_include_directories(fanfold INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(fanfold PUBLIC cxx_std_20)
set_target_properties(fanfold PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports}
  INSTALL_RPATH_USE_LINK_PATH ON)

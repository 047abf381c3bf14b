set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Contraction would make a fold's bits depend on the processor.
add_compile_options(-ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wshadow -Wconversion
                    -Wno-sign-conversion -Wno-missing-field-initializers)

# With paths made relative, pip's builds and other clones find the objects that this one compiled.
find_program(FANFOLD_CCACHE ccache)
if(FANFOLD_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${FANFOLD_CCACHE})
endif()

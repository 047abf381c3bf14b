fanfold_find(Python python3-dev python 3.10 COMPONENTS Interpreter Development.Module)

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nanobind; print(nanobind.__path__[0], end='')"
  OUTPUT_VARIABLE installed_nanobind RESULT_VARIABLE import_failed ERROR_QUIET)
if(import_failed)
  message(FATAL_ERROR "Fanfold's Python module needs nanobind, which was not found. Install it with:\n"
                      "  ${Python_EXECUTABLE} -m pip install 'nanobind<3'")
endif()

# pip unpacks nanobind somewhere new for each build. At a fixed path, what was compiled stays valid.
file(COPY ${installed_nanobind}/ DESTINATION nanobind PATTERN __pycache__ EXCLUDE)
find_package(nanobind CONFIG REQUIRED PATHS ${CMAKE_CURRENT_BINARY_DIR}/nanobind/cmake NO_DEFAULT_PATH)

add_subdirectory(src)

# nanobind's own code is not held to this project's warnings.
set_target_properties(nanobind-static PROPERTIES SYSTEM ON COMPILE_WARNING_AS_ERROR OFF)
target_compile_options(nanobind-static PRIVATE -w)

# Hidden layers cannot clash with a libfanfold that the same process loads.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                       INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS _core DESTINATION fanfold)
endif()

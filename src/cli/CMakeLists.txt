file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fanfold_cli ${sources})
fanfold_batched(fanfold_cli 2)
# CLI11 is slow to compile, so a change to another file should not compile it again.
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(fanfold_cli PRIVATE fanfold_command fanfold_launch fanfold_watch CLI11::CLI11)
target_compile_definitions(fanfold_cli PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")
set_target_properties(fanfold_cli PROPERTIES OUTPUT_NAME fanfold RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(fanfold_cli dmlc_arguments.cpp doctor_report.cpp flag_table.cpp flag_values.cpp gnu_flags.cpp
               job_commands.cpp launch_arguments.cpp main.cpp map_arguments.cpp watch_arguments.cpp worker_arguments.cpp)
target_link_libraries(fanfold_cli PRIVATE fanfold_command fanfold_launch fanfold_watch CLI11::CLI11)
target_compile_definitions(fanfold_cli PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")
set_target_properties(fanfold_cli PROPERTIES OUTPUT_NAME fanfold RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

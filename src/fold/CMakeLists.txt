fanfold_layer(fold
  SOURCES builtin.cpp custom.cpp error_target.cpp flatten.cpp histogram.cpp kernels.cpp keys.cpp mean.cpp shape.cpp
          spec.cpp tree.cpp
  USES value)
# Without traps to preserve, the compiler may compute both arms of a choice, and so vectorise it.
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
                            "$<$<CONFIG:Release>:-O3>;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)

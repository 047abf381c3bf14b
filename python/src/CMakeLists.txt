nanobind_add_module(_core NOMINSIZE arrays.cpp batch.cpp changes.cpp group.cpp items.cpp jobs.cpp keys.cpp messages.cpp module.cpp named.cpp
                    run.cpp runner.cpp values.cpp view.cpp)
fanfold_batched(_core)
target_link_libraries(_core PRIVATE fanfold_batch fanfold_group fanfold_map fanfold_view)
set_source_files_properties(module.cpp PROPERTIES COMPILE_DEFINITIONS FANFOLD_VERSION="${PROJECT_VERSION}")

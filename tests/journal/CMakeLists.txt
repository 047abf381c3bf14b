fanfold_test(journal damage_test.cpp journal_test.cpp)
target_compile_definitions(journal_test PRIVATE FANFOLD_VERSION_1_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version-1")

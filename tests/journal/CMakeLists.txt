fanfold_test(journal)
target_compile_definitions(journal_test PRIVATE FANFOLD_VERSION_1_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version-1")

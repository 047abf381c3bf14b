fanfold_test(batch)
target_compile_definitions(batch_test PRIVATE
  FANFOLD_STORED_HANDLE="${PROJECT_SOURCE_DIR}/tests/compatibility/format-1/cluster/handles/24bdf41a2a158a8a/fanfold-job")

fanfold_layer(base GROUPS 1 PRIVATE fanfold_xxhash)
target_link_libraries(fanfold_base PUBLIC fanfold_fmt_headers Threads::Threads)

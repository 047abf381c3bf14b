fanfold_layer(pool GROUPS 3 USES transport fold journal staging PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(fanfold_pool PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")

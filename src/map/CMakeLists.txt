fanfold_layer(map GROUPS 4 USES engine fold journal staging PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(fanfold_map PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")

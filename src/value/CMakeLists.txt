fanfold_layer(value GROUPS 1 USES base)
fanfold_vectorise(combine.cpp)

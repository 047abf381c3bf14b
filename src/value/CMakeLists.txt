fanfold_layer(value SOURCES combine.cpp describe.cpp encoding.cpp value.cpp USES base)
fanfold_vectorise(combine.cpp)

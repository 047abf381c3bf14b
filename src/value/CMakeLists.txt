fanfold_layer(value SOURCES encoding.cpp value.cpp USES base)

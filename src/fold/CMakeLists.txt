fanfold_layer(fold
  SOURCES builtin.cpp custom.cpp error_target.cpp flatten.cpp histogram.cpp kernels.cpp keys.cpp labels.cpp mean.cpp
          shape.cpp spec.cpp tree.cpp
  USES value)
fanfold_vectorise(kernels.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fanfold_layer(command SOURCES ${sources} USES batch map table view)

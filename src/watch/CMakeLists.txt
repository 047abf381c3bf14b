file(READ page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
configure_file(page.cpp.in page.cpp @ONLY)

fanfold_layer(watch GROUPS 1 USES command group
  GENERATED ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)

file(READ page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
configure_file(page.cpp.in page.cpp @ONLY)

fanfold_layer(watch
  SOURCES downloads.cpp screen.cpp sources.cpp watch.cpp web_page.cpp web_server.cpp ${CMAKE_CURRENT_BINARY_DIR}/page.cpp
  USES command group)

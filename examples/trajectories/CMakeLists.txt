add_library(atom STATIC experiment.cpp state_diffusion.cpp)

add_executable(trajectory trajectory.cpp)
target_link_libraries(trajectory PRIVATE atom)

add_executable(ensemble ensemble.cpp)
target_link_libraries(ensemble PRIVATE atom fanfold::fanfold)

add_executable(master_equation master_equation.cpp)
target_link_libraries(master_equation PRIVATE atom)

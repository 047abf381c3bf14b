find_package(OpenMP REQUIRED COMPONENTS CXX)

add_executable(fanfold_bench native.cpp)
target_link_libraries(fanfold_bench PRIVATE fanfold::fanfold OpenMP::OpenMP_CXX)

#include <cstdio>
#include <fanfold/fanfold.hpp>

const fanfold::Task square("square", [](int number) { return number * number; });

int main(int argc, char** argv) {
  fanfold::init(argc, argv);
  const auto run =
      fanfold::run([](fanfold::Index index) { return index; }, fanfold::Indices(100), fanfold::Mean{});
  std::printf("%g\n", run.value.value().mean);

  fanfold::Pool pool({.workers = 2});
  std::printf("%d\n", pool.submit(square, 9).get());
  try {
    pool.run(square, fanfold::Indices(1), {.tries = 0});
  } catch (const fanfold::InvalidInput&) {
    std::puts("refused");  // An error that the library throws keeps its type in the program.
  }
}

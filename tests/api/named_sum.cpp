// Sums on a pool whose engine and job name come from the environment. The first argument is the number of
// workers. It also prints the last argument, as a runner has it.
#include <cmath>
#include <cstdio>
#include <fanfold/fanfold.hpp>

const fanfold::Task term("term", [](fanfold::Index index) { return std::sin(static_cast<double>(index)); });

std::string last_argument;
const fanfold::Task argument("argument", [] { return last_argument; });

int main(int argc, char** argv) {
  last_argument = argv[argc - 1];
  fanfold::init(argc, argv);
  fanfold::Pool pool({.workers = std::stoi(argv[1])});
  const double sum = pool.run(term, fanfold::Indices(100'000), fanfold::Sum{}).value.value();
  std::printf("%a %s\n", sum, pool.submit(argument).get().c_str());
}

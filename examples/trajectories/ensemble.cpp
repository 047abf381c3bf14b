// Averages trajectories with the library: what `fanfold map --fold mean trajectory` does, with the same bits.

#include <fanfold/fanfold.hpp>

#include "experiment.hpp"
#include "state_diffusion.hpp"

namespace {

void print_mean(int argc, char** argv) {
  std::size_t count = 100'000;
  std::size_t seed = 1;
  double target = 0.003;
  const atom::Experiment experiment =
      atom::parse_options(argc, argv, {{"--count", &count}, {"--seed", &seed}, {"--until-stderr", &target}});

  const auto trajectory = [&experiment](fanfold::Index /*index*/) {
    return atom::simulate_trajectory(experiment, fanfold::task().seed);
  };
  const auto run = fanfold::run(trajectory, fanfold::Indices(count), fanfold::Mean{},
                                {.seed = seed, .until_stderr = target});
  if (!run.value) throw std::invalid_argument("--count must be positive");
  atom::print_table(run.value->mean);
}

}  // namespace

int main(int argc, char** argv) { return atom::run_program(argc, argv, print_mean); }

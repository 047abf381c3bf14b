// Prints one trajectory: the task that `fanfold map` runs.

#include "experiment.hpp"
#include "state_diffusion.hpp"

namespace {

void print_trajectory(int argc, char** argv) {
  std::size_t seed = 1;
  const atom::Experiment experiment = atom::parse_options(argc, argv, {{"--seed", &seed}});
  atom::print_table(atom::simulate_trajectory(experiment, seed));
}

}  // namespace

int main(int argc, char** argv) { return atom::run_program(argc, argv, print_trajectory); }

// Prints the solution of the master equation, which the mean of the trajectories must approach:
//
//   d rho / dt = -i [H, rho] + L rho L^+ - {L^+ L, rho} / 2.
//
// It shares no physics with state_diffusion.cpp, so that each checks the other.

#include <complex>

#include "experiment.hpp"

namespace {

/// The two elements that fix a Hermitian matrix of trace 1.
struct Density {
  double population = 0;
  std::complex<double> coherence = 0;

  Density moved(double time, const Density& rate) const {
    return {population + time * rate.population, coherence + time * rate.coherence};
  }
};

/// The optical Bloch equations.
Density rate_of_change(const atom::Experiment& experiment, const Density& rho) {
  const std::complex<double> precession(-experiment.decay / 2, experiment.detuning);
  const std::complex<double> drive(0, experiment.rabi * (rho.population - 0.5));
  return {-experiment.rabi * rho.coherence.imag() - experiment.decay * rho.population,
          precession * rho.coherence + drive};
}

Density runge_kutta_step(const atom::Experiment& experiment, const Density& rho) {
  const double step = experiment.even_step();
  const Density k1 = rate_of_change(experiment, rho);
  const Density k2 = rate_of_change(experiment, rho.moved(step / 2, k1));
  const Density k3 = rate_of_change(experiment, rho.moved(step / 2, k2));
  const Density k4 = rate_of_change(experiment, rho.moved(step, k3));
  return rho.moved(step / 6, k1).moved(step / 3, k2).moved(step / 3, k3).moved(step / 6, k4);
}

void print_solution(int argc, char** argv) {
  const atom::Experiment experiment = atom::parse_options(argc, argv);
  Density rho;
  atom::Table table;
  for (std::size_t sample = 0; sample < experiment.samples; ++sample) {
    for (std::size_t left = experiment.steps_per_sample(); left > 0; --left) {
      rho = runge_kutta_step(experiment, rho);
    }
    table.insert(table.end(), {rho.population, rho.coherence.real(), rho.coherence.imag()});
  }
  atom::print_table(table);
}

}  // namespace

int main(int argc, char** argv) { return atom::run_program(argc, argv, print_solution); }

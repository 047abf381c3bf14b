#include "state_diffusion.hpp"

#include <array>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>

namespace atom {
namespace {

using Complex = std::complex<double>;

struct State {
  Complex ground;
  Complex excited;
};

State operator+(const State& a, const State& b) { return {a.ground + b.ground, a.excited + b.excited}; }
State operator-(const State& a, const State& b) { return {a.ground - b.ground, a.excited - b.excited}; }
State operator*(double factor, const State& psi) { return {factor * psi.ground, factor * psi.excited}; }
State operator*(Complex factor, const State& psi) { return {factor * psi.ground, factor * psi.excited}; }

State normalised(const State& psi) {
  return 1 / std::sqrt(std::norm(psi.ground) + std::norm(psi.excited)) * psi;
}

/// <e|psi><psi|g>, which is also <L> / sqrt(decay).
Complex coherence(const State& psi) { return psi.excited * std::conj(psi.ground); }

/// d xi = (dW[0] + i dW[1]) / sqrt(2), with two independent real Wiener processes.
constexpr std::array<Complex, 2> noise_directions = {Complex(std::numbers::sqrt2 / 2, 0),
                                                     Complex(0, std::numbers::sqrt2 / 2)};

/// The noise of one step.
struct Noise {
  std::array<double, 2> increments;
  double area;  ///< Plus or minus the step: stands in for twice the Levy area of the two processes.
};

/// Platen's explicit scheme of weak order 2: the bias of a mean falls with the square of the step.
class Stepper {
 public:
  explicit Stepper(const Experiment& experiment) : experiment_(experiment) {}

  Noise draw_noise(std::mt19937_64& random) const {
    std::normal_distribution<double> increment(0, root_step_);
    return {{increment(random), increment(random)}, random() % 2 == 0 ? step_ : -step_};
  }

  State advance(const State& psi, const Noise& noise) const {
    const State drifted = psi + step_ * drift(psi);
    const State euler =
        drifted + noise.increments[0] * diffusion(psi, 0) + noise.increments[1] * diffusion(psi, 1);
    State next = 0.5 * (psi + drifted + step_ * drift(euler));
    for (std::size_t process = 0; process < 2; ++process) {
      next = next + own_terms(psi, drifted, noise, process) + cross_terms(psi, noise, process);
    }
    return normalised(next);
  }

 private:
  State drift(const State& psi) const {
    const double half_rabi = experiment_.rabi / 2;
    const State h_psi = {half_rabi * psi.excited,
                         half_rabi * psi.ground - experiment_.detuning * psi.excited};
    const State damping = State{std::conj(coherence(psi)) * psi.excited, -0.5 * psi.excited} -
                          0.5 * std::norm(coherence(psi)) * psi;
    return Complex(0, -1) * h_psi + experiment_.decay * damping;
  }

  /// The coefficient of dW[process].
  State diffusion(const State& psi, std::size_t process) const {
    return root_decay_ * noise_directions[process] * (State{psi.excited, 0} - coherence(psi) * psi);
  }

  /// What one process adds, with finite differences along its own direction in place of derivatives.
  State own_terms(const State& psi, const State& drifted, const Noise& noise, std::size_t process) const {
    const State here = diffusion(psi, process);
    const State above = diffusion(drifted + root_step_ * here, process);
    const State below = diffusion(drifted - root_step_ * here, process);
    const double increment = noise.increments[process];
    return increment / 4 * (above + below + 2.0 * here) +
           (increment * increment - step_) / (4 * root_step_) * (above - below);
  }

  /// What it adds because the other process moves the state during the step.
  State cross_terms(const State& psi, const Noise& noise, std::size_t process) const {
    const State shift = root_step_ * diffusion(psi, 1 - process);
    const State above = diffusion(psi + shift, process);
    const State below = diffusion(psi - shift, process);
    const double area = process == 0 ? noise.area : -noise.area;
    return noise.increments[process] / 4 * (above + below - 2.0 * diffusion(psi, process)) +
           (noise.increments[0] * noise.increments[1] + area) / (4 * root_step_) * (above - below);
  }

  Experiment experiment_;
  double step_ = experiment_.even_step();
  double root_step_ = std::sqrt(step_);
  double root_decay_ = std::sqrt(experiment_.decay);
};

}  // namespace

Table simulate_trajectory(const Experiment& experiment, std::uint64_t seed) {
  const Stepper stepper(experiment);
  std::mt19937_64 random(seed);
  State psi = {.ground = 1, .excited = 0};
  Table table;
  for (std::size_t sample = 0; sample < experiment.samples; ++sample) {
    for (std::size_t left = experiment.steps_per_sample(); left > 0; --left) {
      psi = stepper.advance(psi, stepper.draw_noise(random));
    }
    table.insert(table.end(), {std::norm(psi.excited), coherence(psi).real(), coherence(psi).imag()});
  }
  return table;
}

}  // namespace atom

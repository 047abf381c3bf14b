#include "experiment.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace atom {
namespace {

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

const Option& find_option(std::span<const Option> options, std::string_view flag) {
  std::string known;
  for (const Option& option : options) {
    if (option.flag == flag) return option;
    known.append(" ").append(option.flag);
  }
  throw std::invalid_argument("unknown option " + std::string(flag) + "; the options are" + known);
}

void read_value(const Option& option, std::string_view word) {
  const auto read = [&](auto* value) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), *value);
    return error == std::errc{} && end == word.data() + word.size() && std::isfinite(*value);
  };
  const char* kind = std::holds_alternative<double*>(option.value) ? "a number" : "a whole number";
  require(std::visit(read, option.value),
          std::string(option.flag) + " takes " + kind + ", not '" + std::string(word) + "'");
}

void check(const Experiment& experiment) {
  require(experiment.decay >= 0, "--decay must not be negative");
  require(experiment.samples > 0, "--samples must be positive");
  require(experiment.interval > 0, "--interval must be positive");
  require(experiment.step > 0, "--step must be positive");
  require(experiment.interval / experiment.step < 1e12, "--step is too short for this --interval");
  const double fastest_rate = std::max(std::hypot(experiment.rabi, experiment.detuning), experiment.decay);
  require(fastest_rate * experiment.even_step() <= 1, "--step is too long to follow this drive and decay");
}

}  // namespace

std::size_t Experiment::steps_per_sample() const {
  return static_cast<std::size_t>(std::ceil(interval / step));
}

void print_table(std::span<const double> table) {
  std::puts("population coherence_re coherence_im");
  for (std::size_t row = 0; row < table.size(); row += table_columns) {
    std::printf("%.17g %.17g %.17g\n", table[row], table[row + 1], table[row + 2]);
  }
}

Experiment parse_options(int argc, char** argv, std::initializer_list<Option> own) {
  Experiment experiment;
  std::vector<Option> options = {{"--rabi", &experiment.rabi},       {"--detuning", &experiment.detuning},
                                 {"--decay", &experiment.decay},     {"--interval", &experiment.interval},
                                 {"--samples", &experiment.samples}, {"--step", &experiment.step}};
  for (const Option& option : own) options.push_back(option);
  for (int at = 1; at < argc; at += 2) {
    read_value(find_option(options, argv[at]), at + 1 < argc ? argv[at + 1] : "");
  }
  check(experiment);
  return experiment;
}

int run_program(int argc, char** argv, void (*body)(int argc, char** argv)) {
  try {
    body(argc, argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write the output");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
}

}  // namespace atom

#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace atom {

/// A two-level atom that starts in its ground state, and the times at which it is looked at. With
/// hbar = 1, H = rabi (|e><g| + |g><e|) / 2 - detuning |e><e|, and it decays by L = sqrt(decay) |g><e|.
struct Experiment {
  double rabi = 3;
  double detuning = 0.5;
  double decay = 1;
  double interval = 0.5;  ///< Time from one sample to the next, and from the start to the first.
  std::size_t samples = 10;
  double step = 0.005;  ///< The longest step that a solver may take.

  std::size_t steps_per_sample() const;
  /// The longest step, up to `step`, that divides `interval`.
  double even_step() const { return interval / static_cast<double>(steps_per_sample()); }
};

/// A row per sample: the population <e|rho|e>, then the real and imaginary parts of <e|rho|g>.
using Table = std::vector<double>;
inline constexpr std::size_t table_columns = 3;

/// Prints a header and the rows, with the digits needed to read every bit back.
void print_table(std::span<const double> table);

struct Option {
  std::string_view flag;
  std::variant<double*, std::size_t*> value;
};

/// Reads `--flag value` pairs: the experiment's fields and the program's `own`. Throws on anything else.
Experiment parse_options(int argc, char** argv, std::initializer_list<Option> own = {});

/// Runs a program's body, and turns an exception into a message and an exit status.
int run_program(int argc, char** argv, void (*body)(int argc, char** argv));

}  // namespace atom

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

/// One thing that must be the same for a run to resume.
struct Ingredient {
  /// Unique in a run, and fit for a message: "the fold", "the command", "the module physics".
  std::string name;
  /// Its text, or a digest.
  std::string value;
  /// Whether `force` accepts a change: true for code and files.
  bool forceable = false;
  /// Whether a message may show the value: false for a digest.
  bool readable = false;
  /// Whether a change only draws a warning. This is not stored.
  bool advisory = false;
};

struct RunIdentity {
  std::vector<Ingredient> ingredients;
  /// Without one, a resumed run keeps its seed and a new one draws it.
  std::optional<std::uint64_t> seed;
  bool force = false;
};

/// A seed for a run that was given none. It is below 2^53, so that every JSON reader keeps it whole.
std::uint64_t fresh_seed();

}  // namespace fanfold::detail

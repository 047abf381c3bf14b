#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

/// One thing that must be the same for a run to resume.
struct FingerprintField {
  /// Unique in a run, and fit for a message: "the fold", "the command", "the module physics".
  std::string name;
  /// Its text, or a digest.
  std::string value;
  /// Whether `force` accepts a change: true for code and files.
  bool forceable = false;
  /// Whether a message may show the value: false for a digest.
  bool readable = false;

  // The rest is not stored.
  /// Whether a change only draws a warning.
  bool advisory = false;
  /// Whether this is a file that tasks may write, which is known only once a task has ended.
  bool may_be_output = false;
  /// The name of another fingerprint field. If that one is unchanged, a change of this one is accepted.
  std::string unless_same;
};

/// What stands in place of the fingerprint field `name` if that is a file which tasks write, or which was
/// absent. A run that has stored it does not compare the file again.
FingerprintField output_field(std::string_view name);
bool is_output(const FingerprintField& field);

struct RunIdentity {
  std::vector<FingerprintField> fingerprint;
  /// Without one, a resumed run keeps its seed and a new one draws it.
  std::optional<std::uint64_t> seed;
  bool force = false;
  /// What a new run that has no `seed` takes in place of a fresh one.
  std::optional<std::uint64_t> default_seed;

  std::uint64_t seed_of_new_run() const;
};

/// A seed for a run that was given none. It is below 2^53, so that every JSON reader keeps it whole.
std::uint64_t fresh_seed();

}  // namespace fanfold::detail

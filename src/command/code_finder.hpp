#pragma once

// Finds what a command's results depend on: the files, programs, variables and exported functions that it
// names.

#include <string>
#include <vector>

#include "command/invocation.hpp"
#include "run/file_watch.hpp"

namespace fanfold::detail {

struct NamedInputs {
  /// Those of `files` have no values yet.
  std::vector<FingerprintField> fingerprint;
  /// They have no digests yet.
  std::vector<WatchedFile> files;
};

/// `written` are the files that Fanfold itself writes.
NamedInputs find_named_inputs(std::string_view typed, const Shell& shell,
                              const std::vector<std::string>& written = {});

/// Reads the files, fills in their digests, and returns all fingerprint fields.
std::vector<FingerprintField> digest_named_inputs(NamedInputs& inputs);

/// Both of the above.
std::vector<FingerprintField> code_fingerprint(std::string_view typed, const Shell& shell);

}  // namespace fanfold::detail

#pragma once

#include "fanfold/outcome.hpp"
#include "fanfold/value.hpp"
#include "staging/staging_spec.hpp"

namespace fanfold::detail {

/// The folder of one attempt, as its runner sees it. It is new, and holds only links to the sent files.
class AttemptFolder {
 public:
  AttemptFolder(const StagingSpec& staging_spec, Index task, unsigned attempt);
  AttemptFolder(const AttemptFolder&) = delete;
  AttemptFolder& operator=(const AttemptFolder&) = delete;
  ~AttemptFolder();

  const std::string& path() const { return path_; }
  /// After the task has succeeded. Gives what `TaskFolders::keep` takes.
  Value hand_in();

 private:
  void remove_links() const;

  const StagingSpec& staging_spec_;
  std::string name_;
  std::string path_;
};

}  // namespace fanfold::detail

// Avoids copying a large argument once for every task that gets it.
#pragma once

#include <deque>

#include "base/packet.hpp"

namespace fanfold::detail {

/// Makes one copy for all the tasks that get the same argument. A very large argument is copied into shared
/// memory, which runners map instead of receiving its bytes.
class SharedArguments final : public BlobOwner {
 public:
  /// A lender is the caller's buffer that a blob borrows. With `lenders_are_constant`, the caller promises
  /// not to change those buffers while this object lives, so it compares addresses, and keeps the buffers
  /// alive. Otherwise it compares contents.
  explicit SharedArguments(bool lenders_are_constant) : lenders_are_constant_(lenders_are_constant) {}

  Blob keep(const Blob& borrowed) override;

 private:
  struct Copy {
    const std::byte* source;
    Blob lender;
    Blob::Weak kept;
  };

  bool lenders_are_constant_;
  /// The latest comes first.
  std::deque<Copy> recent_;
};

}  // namespace fanfold::detail

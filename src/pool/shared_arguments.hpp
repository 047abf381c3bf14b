#pragma once

#include <deque>

#include "base/packet.hpp"

namespace fanfold::detail {

/// Copies large arguments for their tasks: once for all the tasks that get the same one, and if it is
/// very large, into memory that runners map instead of receiving.
class SharedArguments final : public BlobOwner {
 public:
  /// With `lenders_are_constant`, the same address means the same content for as long as this object lives,
  /// and it holds on to the lenders. Otherwise contents are compared.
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

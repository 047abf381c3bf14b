#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// `FANFOLD_KEY`, or else the content of a file that only this user can read, made on first use.
struct JobKey {
  static JobKey load();

  std::string secret;
  /// Where it came from, for messages.
  std::string source;
};

/// Proves that bytes in Redis come from a holder of the key, in this run of this job, and for the place where
/// they were found. It hides nothing: that is what TLS is for.
class Sealer {
 public:
  /// A nonce and an AES-GMAC tag.
  static constexpr std::size_t seal_size = 28;
  using Seal = std::array<std::byte, seal_size>;

  Sealer(const JobKey& key, std::string_view job, std::string_view incarnation);

  /// Equal for equal keys, and tells nothing of them.
  const std::string& proof() const { return proof_; }

  /// Of `head` followed by `content`.
  Seal seal(std::string_view place, ByteView head, ByteView content) const;
  /// The seal, followed by the content.
  std::string sealed(std::string_view place, ByteView content) const;
  /// What follows the seal, if that is genuine.
  std::optional<ByteView> open(std::string_view place, ByteView sealed) const;

 private:
  std::array<unsigned char, 32> key_{};
  std::string proof_;
  std::uint32_t nonce_prefix_;
  mutable std::atomic<std::uint64_t> next_nonce_;
};

}  // namespace fanfold::detail

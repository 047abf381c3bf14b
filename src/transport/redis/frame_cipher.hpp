// Encrypts and authenticates what a job puts into Redis.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "fanfold/bytes.hpp"
#include "transport/redis/job_key.hpp"

namespace fanfold::detail {

/// AES-256-GCM, under a key that is derived from the job key for one run of one job. `aad` is GCM's
/// associated data, which is authenticated but not stored. It names where the bytes belong, such as a
/// member's stream, so ciphertext that is moved elsewhere fails authentication. Any thread may call.
class FrameCipher {
 public:
  /// The bytes that encryption adds: a nonce and an authentication tag.
  static constexpr std::size_t overhead = 28;
  using NonceAndTag = std::array<std::byte, overhead>;

  FrameCipher(const JobKey& key, std::string_view job, std::string_view incarnation);
  FrameCipher(const FrameCipher&) = delete;
  FrameCipher& operator=(const FrameCipher&) = delete;
  ~FrameCipher();

  /// A public value that is equal for equal keys, with which a joining process checks its key.
  const std::string& proof() const { return proof_; }
  /// Stands for a name of the user's in Redis. Equal for equal names, and cannot be computed without the key.
  std::string hashed_name(std::string_view name) const;

  /// Writes the ciphertext of the parts to `out`, one after another. A part may already lie where its
  /// ciphertext goes.
  NonceAndTag encrypt(std::string_view aad, std::span<const ByteView> parts, std::byte* out) const;
  /// Writes the plaintext to `out`, which may be where the ciphertext lies. If this returns false, the
  /// ciphertext fails authentication and `out` must not be used.
  [[nodiscard]] bool decrypt(std::string_view aad, const NonceAndTag& tag, ByteView ciphertext,
                             std::byte* out) const;
  /// The nonce and the tag, followed by the ciphertext of `head` and `content`.
  std::string encrypted(std::string_view aad, ByteView head, ByteView content = {}) const;

 private:
  class Cipher;
  using Key = std::array<unsigned char, 32>;

  std::unique_ptr<Cipher> take_cipher() const;
  void put_back(std::unique_ptr<Cipher> cipher) const;

  Key cipher_key_;
  Key name_key_;
  std::string proof_;
  mutable std::mutex mutex_;
  /// Setting up the key costs more than encrypting a small frame, so ciphers are reused.
  mutable std::vector<std::unique_ptr<Cipher>> idle_ciphers_;
};

/// Two lower-case digits for each byte.
std::string hex_digits(std::span<const unsigned char> bytes);

}  // namespace fanfold::detail

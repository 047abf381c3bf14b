#include "transport/redis/frame_cipher.hpp"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t nonce_size = 12;
constexpr int tag_size = FrameCipher::overhead - nonce_size;

const unsigned char* as_uchars(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

void check(bool has_worked) {
  if (!has_worked) throw Error("OpenSSL could not encrypt or decrypt with the job key");
}

std::array<unsigned char, 32> hmac(ByteView key, std::string_view message) {
  std::array<unsigned char, 32> digest{};
  check(::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()), as_uchars(bytes_of(message).data()),
               message.size(), digest.data(), nullptr) != nullptr);
  return digest;
}

}  // namespace

/// An OpenSSL context that has the key, for one thread at a time.
class FrameCipher::Cipher {
 public:
  explicit Cipher(const Key& key) {
    static const EVP_CIPHER* const aes = ::EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
    check(context_ && ::EVP_EncryptInit_ex(context_.get(), aes, nullptr, key.data(), nullptr) == 1);
  }

  NonceAndTag encrypt(std::string_view aad, std::span<const ByteView> parts, std::byte* out) {
    NonceAndTag tag{};
    write_next_nonce(tag.data());
    start(aad, tag, true);
    for (const ByteView part : parts) {
      update(part, out);
      out += part.size();
    }
    check(finish() &&
          ::EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, tag_size, &tag[nonce_size]) == 1);
    return tag;
  }

  bool decrypt(std::string_view aad, NonceAndTag tag, ByteView ciphertext, std::byte* out) {
    start(aad, tag, false);
    update(ciphertext, out);
    check(::EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, tag_size, &tag[nonce_size]) == 1);
    return finish();
  }

 private:
  // Each cipher counts up from 96 random bits, and draws new bits in a forked child. So nonces depend on no
  // state in Redis, which could be rolled back. If a thousand ciphers of one run each encrypt a billion
  // times, the chance that any two nonces are equal is below 2^-46.
  void write_next_nonce(std::byte* out) {
    if (const unsigned now = fork_generation(); std::exchange(generation_, now) != now)
      nonce_ = {random_bits(), random_bits()};
    ++nonce_[0];
    std::memcpy(out, nonce_.data(), nonce_size);
  }

  void start(std::string_view aad, const NonceAndTag& tag, bool encrypts) {
    check(::EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, as_uchars(tag.data()),
                              encrypts ? 1 : 0) == 1);
    update(bytes_of(aad), nullptr);
  }

  // Without `out`, the bytes are only authenticated.
  void update(ByteView in, std::byte* out) {
    int count = 0;
    check(in.empty() || (std::in_range<int>(in.size()) &&
                         ::EVP_CipherUpdate(context_.get(), reinterpret_cast<unsigned char*>(out), &count,
                                            as_uchars(in.data()), static_cast<int>(in.size())) == 1));
  }

  bool finish() {
    int count = 0;
    return ::EVP_CipherFinal_ex(context_.get(), nullptr, &count) == 1;
  }

  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_{::EVP_CIPHER_CTX_new(),
                                                                      ::EVP_CIPHER_CTX_free};
  std::array<std::uint64_t, 2> nonce_{random_bits(), random_bits()};
  unsigned generation_ = fork_generation();
};

std::string hex_digits(std::span<const unsigned char> bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

FrameCipher::FrameCipher(const JobKey& key, std::string_view job, std::string_view incarnation)
    : cipher_key_(hmac(bytes_of(key.secret), fmt::format("encrypt {} {}", incarnation, job))),
      name_key_(hmac(bytes_of(key.secret), fmt::format("names {} {}", incarnation, job))),
      proof_(hex_digits(hmac(bytes_of(key.secret), fmt::format("proof {} {}", incarnation, job)))) {}

FrameCipher::~FrameCipher() = default;

std::string FrameCipher::hashed_name(std::string_view name) const {
  return hex_digits(hmac(std::as_bytes(std::span(name_key_)), name));
}

std::unique_ptr<FrameCipher::Cipher> FrameCipher::take_cipher() const {
  const std::lock_guard lock(mutex_);
  if (idle_ciphers_.empty()) return std::make_unique<Cipher>(cipher_key_);
  std::unique_ptr<Cipher> cipher = std::move(idle_ciphers_.back());
  idle_ciphers_.pop_back();
  return cipher;
}

void FrameCipher::put_back(std::unique_ptr<Cipher> cipher) const {
  const std::lock_guard lock(mutex_);
  idle_ciphers_.push_back(std::move(cipher));
}

FrameCipher::NonceAndTag FrameCipher::encrypt(std::string_view aad, std::span<const ByteView> parts,
                                              std::byte* out) const {
  std::unique_ptr<Cipher> cipher = take_cipher();
  const NonceAndTag tag = cipher->encrypt(aad, parts, out);
  put_back(std::move(cipher));
  return tag;
}

bool FrameCipher::decrypt(std::string_view aad, const NonceAndTag& tag, ByteView ciphertext,
                          std::byte* out) const {
  std::unique_ptr<Cipher> cipher = take_cipher();
  const bool is_authentic = cipher->decrypt(aad, tag, ciphertext, out);
  put_back(std::move(cipher));
  return is_authentic;
}

std::string FrameCipher::encrypted(std::string_view aad, ByteView head, ByteView content) const {
  std::string encrypted(overhead + head.size() + content.size(), '\0');
  auto* const out = reinterpret_cast<std::byte*>(encrypted.data());
  const NonceAndTag tag = encrypt(aad, std::array{head, content}, out + overhead);
  std::memcpy(out, tag.data(), overhead);
  return encrypted;
}

}  // namespace fanfold::detail

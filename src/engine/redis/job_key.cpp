#include "engine/redis/job_key.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t nonce_size = 12;
constexpr std::size_t tag_size = Sealer::seal_size - nonce_size;
using Tag = std::array<std::byte, tag_size>;

std::string key_folder() {
  if (const auto config = setting("XDG_CONFIG_HOME")) return *config + "/fanfold";
  if (const auto home = setting("HOME")) return *home + "/.config/fanfold";
  const passwd* user = ::getpwuid(::geteuid());
  if (user == nullptr)
    throw InvalidInput("there is no home folder in which to keep the job key; set FANFOLD_KEY");
  return std::string(user->pw_dir) + "/.config/fanfold";
}

// Many members may start at once, on hosts that share the folder. The first link wins, and is whole.
void make_key_file(const std::string& folder, const std::string& path) {
  const std::string action = text("make the job key {} (or set FANFOLD_KEY)", path);
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string draft = path + ".XXXXXX";
  const Fd file = checked_fd(::mkostemp(draft.data(), O_CLOEXEC), action);
  const std::string key =
      text("{:016x}{:016x}{:016x}{:016x}\n", random_bits(), random_bits(), random_bits(), random_bits());
  const bool made = ::write(file.get(), key.data(), key.size()) == static_cast<ssize_t>(key.size()) &&
                    ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int cause = errno;
  ::unlink(draft.c_str());
  if (!made) throw_errno(action, cause);
}

// So that `FANFOLD_KEY=$(cat key)` and a file from any editor give the same key.
std::string trimmed(std::string key) {
  if (key.starts_with("\xEF\xBB\xBF")) key.erase(0, 3);
  constexpr const char* space = " \t\r\n";
  key.erase(key.find_last_not_of(space) + 1);
  return key.erase(0, key.find_first_not_of(space));
}

std::array<unsigned char, 32> derive(const JobKey& key, const std::string& purpose) {
  std::array<unsigned char, 32> derived{};
  if (::HMAC(::EVP_sha256(), key.secret.data(), static_cast<int>(key.secret.size()),
             reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(), derived.data(),
             nullptr) == nullptr) {
    throw Error("OpenSSL could not derive the job's key");
  }
  return derived;
}

Tag tag_of(const unsigned char* key, const std::byte* nonce, std::string_view place, ByteView head,
           ByteView content) {
  static const EVP_CIPHER* const cipher = ::EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(::EVP_CIPHER_CTX_new(),
                                                                           ::EVP_CIPHER_CTX_free);
  bool good = context && ::EVP_EncryptInit_ex(context.get(), cipher, nullptr, key,
                                              reinterpret_cast<const unsigned char*>(nonce)) == 1;
  const std::uint64_t place_size = place.size();
  int count = 0;
  for (const ByteView part :
       {ByteView(std::as_bytes(std::span(&place_size, 1))), bytes_of(place), head, content}) {
    good = good && (part.empty() || ::EVP_EncryptUpdate(context.get(), nullptr, &count,
                                                        reinterpret_cast<const unsigned char*>(part.data()),
                                                        static_cast<int>(part.size())) == 1);
  }
  Tag tag{};
  good = good && ::EVP_EncryptFinal_ex(context.get(), nullptr, &count) == 1 &&
         ::EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, tag_size, tag.data()) == 1;
  if (!good) throw Error("OpenSSL could not authenticate a frame");
  return tag;
}

}  // namespace

JobKey JobKey::load() {
  JobKey key{setting("FANFOLD_KEY").value_or(""), "FANFOLD_KEY"};
  if (key.secret.empty()) {
    const std::string folder = key_folder();
    key.source = folder + "/key";
    struct stat status {};
    if (::stat(key.source.c_str(), &status) != 0) make_key_file(folder, key.source);
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
      throw InvalidInput(text(
          "others can use the job key in {0}, and so run code in your jobs; run: chmod 600 {0}", key.source));
    }
    key.secret = read_file(key.source);
  }
  key.secret = trimmed(std::move(key.secret));
  if (key.secret.empty()) throw InvalidInput(text("the job key in {} is empty", key.source));
  return key;
}

Sealer::Sealer(const JobKey& key, std::string_view job, std::string_view incarnation)
    : key_(derive(key, text("seal {} {}", incarnation, job))),
      nonce_prefix_(static_cast<std::uint32_t>(random_bits())),
      next_nonce_(random_bits()) {
  for (const unsigned char byte : derive(key, text("proof {} {}", incarnation, job)))
    proof_ += text("{:02x}", byte);
}

Sealer::Seal Sealer::seal(std::string_view place, ByteView head, ByteView content) const {
  Seal seal{};
  const std::uint64_t nonce = next_nonce_++;
  std::memcpy(seal.data(), &nonce_prefix_, sizeof nonce_prefix_);
  std::memcpy(seal.data() + sizeof nonce_prefix_, &nonce, sizeof nonce);
  std::ranges::copy(tag_of(key_.data(), seal.data(), place, head, content), seal.begin() + nonce_size);
  return seal;
}

std::string Sealer::sealed(std::string_view place, ByteView content) const {
  return std::string(chars_of(seal(place, {}, content))).append(chars_of(content));
}

std::optional<ByteView> Sealer::open(std::string_view place, ByteView sealed) const {
  if (sealed.size() < seal_size) return std::nullopt;
  const ByteView content = sealed.subspan(seal_size);
  const Tag tag = tag_of(key_.data(), sealed.data(), place, {}, content);
  return ::CRYPTO_memcmp(tag.data(), sealed.data() + nonce_size, tag_size) == 0 ? std::optional(content)
                                                                                : std::nullopt;
}

}  // namespace fanfold::detail

#include "os/buffered_stream.hpp"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <array>

#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

/// Larger than a TLS record, so that no part of a record stays in OpenSSL's buffer, where `poll` does not see
/// it.
constexpr std::size_t read_size = 64U << 10U;
/// So that one busy peer cannot keep the others waiting.
constexpr int max_reads = 8;

unsigned give_key(SSL* session, unsigned char* into, unsigned room) {
  const auto& key = *static_cast<const std::string*>(SSL_get_app_data(session));
  return static_cast<unsigned>(key.copy(reinterpret_cast<char*>(into), room));
}

// With a shared key, both ends prove themselves without certificates.
SSL_CTX* shared_key_context() {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = ::SSL_CTX_new(::TLS_method());
    if (made == nullptr ||
        ::SSL_CTX_set_cipher_list(made, "ECDHE-PSK-CHACHA20-POLY1305:ECDHE-PSK-AES128-CBC-SHA256") != 1)
      throw Error("OpenSSL offers no cipher with a shared key, which the launcher needs");
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_max_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    ::SSL_CTX_set_psk_server_callback(made, [](SSL* session, const char*, unsigned char* key, unsigned room) {
      return give_key(session, key, room);
    });
    ::SSL_CTX_set_psk_client_callback(
        made, [](SSL* session, const char*, char* identity, unsigned, unsigned char* key, unsigned room) {
          *identity = '\0';
          return give_key(session, key, room);
        });
    return made;
  }();
  return context;
}

}  // namespace

struct BufferedStream::Tls {
  std::string key;
  std::unique_ptr<SSL, void (*)(SSL*)> session{::SSL_new(shared_key_context()), ::SSL_free};
};

BufferedStream::BufferedStream(Fd socket) : input_(std::move(socket)) {}

BufferedStream::BufferedStream(Fd input, Fd output) : input_(std::move(input)), output_(std::move(output)) {
  for (const Fd* end : {&input_, &output_}) ::fcntl(end->get(), F_SETFL, O_NONBLOCK);
}

void BufferedStream::secure(Side side, const std::string& key) {
  tls_ = std::make_shared<Tls>();
  tls_->key = key;
  SSL* session = tls_->session.get();
  if (session == nullptr || ::SSL_set_fd(session, input_.get()) != 1)
    throw Error("OpenSSL cannot start a session");
  SSL_set_app_data(session, &tls_->key);
  side == Side::client ? ::SSL_set_connect_state(session) : ::SSL_set_accept_state(session);
}

void BufferedStream::write(std::string_view content) {
  if (!is_closed()) unsent_ += content;
}

bool BufferedStream::may_retry(long result) {
  if (!tls_) return result < 0 && (errno == EAGAIN || errno == EINTR);
  const int need = ::SSL_get_error(tls_->session.get(), static_cast<int>(result));
  ::ERR_clear_error();
  awaits_room_ |= need == SSL_ERROR_WANT_WRITE;
  return need == SSL_ERROR_WANT_READ || need == SSL_ERROR_WANT_WRITE;
}

// A failed write drops the output but leaves the stream open, since what the peer has sent must still be
// read.
void BufferedStream::flush() {
  std::size_t sent = 0;
  while (sent < unsent_.size()) {
    const std::size_t size = std::min(unsent_.size() - sent, read_size);
    const long count = tls_ ? ::SSL_write(tls_->session.get(), &unsent_[sent], static_cast<int>(size))
                            : ::write(output(), &unsent_[sent], size);
    if (count <= 0 && may_retry(count)) break;
    sent = count > 0 ? sent + static_cast<std::size_t>(count) : unsent_.size();
  }
  unsent_.erase(0, sent);
  awaits_room_ |= !tls_ && !unsent_.empty();
}

void BufferedStream::watch(Poller& poller) {
  if (is_closed()) return;
  flush();
  poller.watch(input_.get());
  if (std::exchange(awaits_room_, false)) poller.watch(output(), POLLOUT);
}

bool BufferedStream::serve(const Poller& poller) {
  if (!poller.is_ready(input_.get())) return false;
  const std::size_t size_before = received_.size();
  std::array<char, read_size> buffer;
  for (int reads = 0; reads < max_reads; ++reads) {
    const long count = tls_ ? ::SSL_read(tls_->session.get(), buffer.data(), buffer.size())
                            : ::read(input_.get(), buffer.data(), buffer.size());
    if (count <= 0 && !may_retry(count)) close();
    if (count <= 0) break;
    received_.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return received_.size() > size_before;
}

void BufferedStream::close() {
  tls_.reset();
  input_.reset();
  output_.reset();
  unsent_.clear();
}

}  // namespace fanfold::detail

// A buffered, non-blocking byte stream over a socket or two pipes, with optional TLS, for use in a `Poller`
// loop.
#pragma once

#include <memory>

#include "os/poller.hpp"

namespace fanfold::detail {

/// No method blocks. The process must block SIGPIPE.
class BufferedStream {
 public:
  enum class Side : bool { client, server };

  /// If `socket` is empty, the stream starts out closed.
  explicit BufferedStream(Fd socket);
  BufferedStream(Fd input, Fd output);

  /// Turns on TLS with a pre-shared key, so that only a holder of `key` can be the peer. It needs a socket,
  /// and must precede all other calls.
  void secure(Side side, const std::string& key);

  void write(std::string_view content);
  /// Also sends as much of the buffered output as it can.
  void watch(Poller& poller);
  /// Reads what has arrived, and returns whether there was anything.
  bool serve(const Poller& poller);

  /// The bytes received so far. The caller erases those that it has consumed.
  std::string& received() { return received_; }
  bool is_flushed() const { return unsent_.empty(); }
  /// Whether no more bytes will arrive. `received` may still hold some.
  bool is_closed() const { return !input_; }
  void close();

 private:
  struct Tls;

  int output() const { return output_ ? output_.get() : input_.get(); }
  void flush();
  /// Takes the result of a read or write that transferred nothing, and returns whether it may be tried again.
  bool may_retry(long result);

  Fd input_;
  Fd output_;
  std::shared_ptr<Tls> tls_;
  std::string received_;
  std::string unsent_;
  bool awaits_room_ = false;
};

}  // namespace fanfold::detail

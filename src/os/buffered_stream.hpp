#pragma once

#include <memory>

#include "os/poller.hpp"

namespace fanfold::detail {

/// A stream of bytes in both directions, with buffers, so that no call waits. The process must block SIGPIPE.
class BufferedStream {
 public:
  enum class Side : bool { client, server };

  /// An empty socket makes a closed buffered stream.
  explicit BufferedStream(Fd socket);
  BufferedStream(Fd input, Fd output);

  /// For a socket, before any other call. Only a holder of the key can then read or write at the other end.
  void secure(Side side, const std::string& key);

  void write(std::string_view content);
  /// Also sends what it can.
  void watch(Poller& poller);
  /// Returns whether anything came.
  bool serve(const Poller& poller);

  /// What has come. The caller erases what it has used.
  std::string& received() { return received_; }
  bool is_flushed() const { return unsent_.empty(); }
  /// Nothing more will come.
  bool is_closed() const { return !input_; }
  void close();

 private:
  struct Tls;

  int output() const { return output_ ? output_.get() : input_.get(); }
  void flush();
  /// After a call that moved nothing: whether it may be tried again.
  bool may_retry(long result);

  Fd input_;
  Fd output_;
  std::shared_ptr<Tls> tls_;
  std::string received_;
  std::string unsent_;
  bool awaits_room_ = false;
};

}  // namespace fanfold::detail

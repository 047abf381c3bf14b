// Ownership of file descriptors, and errors from system calls.
#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int descriptor) : descriptor_(descriptor) {}
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  Fd(Fd&& other) noexcept : descriptor_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  int release() { return std::exchange(descriptor_, -1); }
  void reset(int descriptor = -1);

 private:
  int descriptor_ = -1;
};

/// The system's message for `code`. For a shortage, it adds which limit to raise.
std::string describe_errno(int code);

/// Throws `Error` with "cannot <action>: <cause>".
[[noreturn]] void throw_errno(std::string_view action, int code = errno);

/// Takes the result of a call that makes a descriptor, and throws if it failed. The descriptor is kept
/// above 2, where a program with a closed standard stream cannot print into it.
Fd checked_fd(int descriptor, std::string_view action);

/// Returns the read end and the write end, in that order.
std::pair<Fd, Fd> make_pipe();

/// `action` completes "cannot ..." in the error.
void write_all(int descriptor, ByteView content, std::string_view action);

/// The soft limit on open files.
std::size_t open_file_limit();

/// The eventfd is non-blocking.
Fd make_eventfd();

}  // namespace fanfold::detail

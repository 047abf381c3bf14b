#include "os/socket.hpp"

#include <sys/socket.h>

#include <array>

namespace fanfold::detail {
namespace {

struct MessageHeader {
  MessageHeader(void* content, std::size_t size) : part{content, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
  }
  void make_room(std::size_t descriptors) {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(descriptors * sizeof(int));
  }

  static constexpr std::size_t max_descriptors = 3;
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_descriptors * sizeof(int))> control{};
  msghdr header{};
};

int flag_for(Waiting waiting) { return waiting == Waiting::yes ? 0 : MSG_DONTWAIT; }

}  // namespace

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  Fd second(ends[1]);
  Fd first = checked_fd(ends[0], "make a socket");
  return {std::move(first), checked_fd(second.release(), "make a socket")};
}

bool send_datagram(int socket, ByteView content, std::span<const int> descriptors, Waiting waiting) {
  MessageHeader message(const_cast<std::byte*>(content.data()), content.size());
  if (!descriptors.empty()) {
    message.make_room(descriptors.size());
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  while (::sendmsg(socket, &message.header, MSG_NOSIGNAL | flag_for(waiting)) < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

std::optional<std::size_t> receive_datagram(int socket, std::span<std::byte> into,
                                            std::deque<Fd>& descriptors, Waiting waiting) {
  MessageHeader message(into.data(), into.size());
  message.make_room(MessageHeader::max_descriptors);
  ssize_t size = 0;
  while ((size = ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | flag_for(waiting))) < 0) {
    if (errno == EAGAIN) return std::nullopt;
    // ECONNRESET means that the peer closed with unread messages. What it sent before can still be read.
    if (errno != EINTR && errno != ECONNRESET) throw_errno("read from a socket");
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
    for (std::size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights) + offset, sizeof descriptor);
      descriptors.push_back(checked_fd(descriptor, "receive a file"));
    }
  }
  if ((message.header.msg_flags & MSG_CTRUNC) != 0) throw_errno("receive a file", EMFILE);
  return static_cast<std::size_t>(size);
}

std::optional<SocketPeer> peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return SocketPeer{peer.pid, peer.uid};
}

}  // namespace fanfold::detail

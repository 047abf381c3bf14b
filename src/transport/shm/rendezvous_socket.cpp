#include "transport/shm/rendezvous_socket.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>

#include "base/text.hpp"
#include "os/socket.hpp"
#include "os/socket_name.hpp"

namespace fanfold::detail {
namespace {

// The member that accepted the connection may have been stopped. Another member will accept the next attempt.
constexpr int answer_milliseconds = 100;

// The sockets to close in a forked child. A child that outlived the job would keep the job's name taken, with
// nobody answering.
struct ListenerRegistry {
  std::mutex mutex;
  std::vector<Fd*> listeners;
};

// Never destroyed, because a socket may close during exit.
ListenerRegistry& listener_registry() {
  static auto* const registry = [] {
    const auto close_in_child = [] {
      for (Fd* listener : listener_registry().listeners) listener->reset();
      listener_registry().mutex.unlock();
    };
    ::pthread_atfork([] { listener_registry().mutex.lock(); }, [] { listener_registry().mutex.unlock(); },
                     close_in_child);
    return new ListenerRegistry;
  }();
  return *registry;
}

SocketName name_of_socket(const std::string& job) { return {job, "door"}; }

bool is_own_user(int connection) {
  const std::optional<SocketPeer> peer = peer_of(connection);
  return peer && peer->user == ::geteuid();
}

void check_fit(const SegmentHeader& header, const std::string& job) {
  if (header.layout != SegmentHeader::this_layout) {
    throw InvalidInput(
        fmt::format("the job {} runs another version of Fanfold; use the same one", excerpt(job)));
  }
  if (header.process_namespace != process_namespace()) {
    throw InvalidInput(
        fmt::format("the job {} runs in another PID namespace, from which this process could not be "
                    "watched; start all members in one container",
                    excerpt(job)));
  }
}

}  // namespace

RendezvousSocket::RendezvousSocket(Fd listener) : listener_(std::move(listener)) {
  const std::lock_guard lock(listener_registry().mutex);
  listener_registry().listeners.push_back(&listener_);
}

RendezvousSocket::~RendezvousSocket() {
  const std::lock_guard lock(listener_registry().mutex);
  std::erase(listener_registry().listeners, &listener_);
  listener_.reset();
}

void RendezvousSocket::answer(ShmContext& context) const {
  constexpr std::array<std::byte, 1> welcome{};
  while (const Fd caller{::accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    if (!is_own_user(caller.get())) continue;
    send_datagram(caller.get(), welcome,
                  std::array{context.arena().descriptor(), context.change_fd(), descriptor()}, Waiting::no);
  }
}

std::optional<JobAccess> try_to_create_job(const JoinSpec& spec) {
  if (spec.job.empty()) return JobAccess{ShmContext::build(spec), nullptr};
  Fd listener = name_of_socket(spec.job).bound(SOCK_SEQPACKET);
  if (!listener) return std::nullopt;
  if (::listen(listener.get(), SOMAXCONN) != 0) throw_errno("listen on a socket");
  auto socket = std::make_unique<RendezvousSocket>(std::move(listener));
  return JobAccess{ShmContext::build(spec), std::move(socket)};
}

Fd connect_to_job(const std::string& job) { return name_of_socket(job).connected(SOCK_SEQPACKET); }

std::optional<JobAccess> request_access(const std::string& job) {
  const Fd connection = connect_to_job(job);
  if (!connection) return std::nullopt;
  if (!is_own_user(connection.get())) {
    throw InvalidInput(
        fmt::format("another user's process answers for the job {}; choose another name", excerpt(job)));
  }
  pollfd answer{connection.get(), POLLIN, 0};
  ::poll(&answer, 1, answer_milliseconds);
  std::array<std::byte, 1> welcome{};
  std::deque<Fd> files;
  receive_datagram(connection.get(), welcome, files, Waiting::no);
  if (files.size() != 3) return std::nullopt;
  auto socket = std::make_unique<RendezvousSocket>(std::move(files[2]));
  auto context = std::make_unique<ShmContext>(std::move(files[0]), std::move(files[1]));
  check_fit(context->header(), job);
  return JobAccess{std::move(context), std::move(socket)};
}

}  // namespace fanfold::detail

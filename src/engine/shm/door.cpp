#include "engine/shm/door.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <mutex>

#include "base/socket.hpp"
#include "base/text.hpp"
#include "engine/shm/address.hpp"

namespace fanfold::detail {
namespace {

// Whoever took the call may have been stopped. Another member takes the next one.
constexpr int answer_milliseconds = 100;

// A child that outlived the job would keep its name taken, with nobody answering.
class OpenDoors {
 public:
  static OpenDoors& all() {
    static auto* const doors = new OpenDoors;  // never destroyed: a door may close during exit
    return *doors;
  }

  void add(Fd& listener) {
    const std::lock_guard lock(mutex_);
    listeners_.push_back(&listener);
  }
  void close(Fd& listener) {
    const std::lock_guard lock(mutex_);
    std::erase(listeners_, &listener);
    listener.reset();
  }

 private:
  OpenDoors() {
    ::pthread_atfork([] { all().mutex_.lock(); }, [] { all().mutex_.unlock(); },
                     [] {
                       for (Fd* listener : all().listeners_) listener->reset();
                       all().mutex_.unlock();
                     });
  }

  std::mutex mutex_;
  std::vector<Fd*> listeners_;
};

void check_fit(const Lobby& lobby, const std::string& job) {
  if (lobby.layout != Lobby::this_layout) {
    throw InvalidInput(text("the job {} runs another version of Fanfold; use the same one", excerpt(job)));
  }
  if (lobby.process_namespace != process_namespace()) {
    throw InvalidInput(
        text("the job {} runs in another PID namespace, from which this process could not be "
             "watched; start all members in one container",
             excerpt(job)));
  }
}

}  // namespace

Door::Door(Fd listener) : listener_(std::move(listener)) { OpenDoors::all().add(listener_); }

Door::~Door() { OpenDoors::all().close(listener_); }

void Door::answer(Hall& hall) const {
  constexpr std::array<std::byte, 1> welcome{};
  while (const Fd caller{::accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    if (!is_own_user(caller.get())) continue;
    send_datagram(caller.get(), welcome, std::array{hall.arena().descriptor(), hall.news(), descriptor()},
                  Waiting::no);
  }
}

std::optional<Access> try_to_found(const Place& place) {
  if (place.job.empty()) return Access{Hall::build(place), nullptr};
  Fd listener = listen_for_job(place.job);
  if (!listener) return std::nullopt;
  auto door = std::make_unique<Door>(std::move(listener));
  return Access{Hall::build(place), std::move(door)};
}

std::optional<Access> knock(const std::string& job) {
  const Fd connection = connect_to_job(job);
  if (!connection) return std::nullopt;
  if (!is_own_user(connection.get())) {
    throw InvalidInput(
        text("another user's process answers for the job {}; choose another name", excerpt(job)));
  }
  pollfd answer{connection.get(), POLLIN, 0};
  ::poll(&answer, 1, answer_milliseconds);
  std::array<std::byte, 1> welcome{};
  std::deque<Fd> files;
  receive_datagram(connection.get(), welcome, files, Waiting::no);
  if (files.size() != 3) return std::nullopt;
  auto door = std::make_unique<Door>(std::move(files[2]));
  auto hall = std::make_unique<Hall>(std::move(files[0]), std::move(files[1]));
  check_fit(hall->lobby(), job);
  return Access{std::move(hall), std::move(door)};
}

}  // namespace fanfold::detail

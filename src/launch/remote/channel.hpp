#pragma once

#include "base/packet.hpp"
#include "os/buffered_stream.hpp"
#include "os/variables.hpp"

// What a launcher and its node daemons say to each other. A process is known by a number that the launcher
// gives it.
namespace fanfold::detail {

/// Both ends must have the same.
inline constexpr std::uint32_t node_daemon_protocol = 2;
/// How much of one stream's output may be on its way.
inline constexpr std::int64_t output_window = 256 << 10;

enum class MessageType : std::uint8_t {
  // From a node daemon.
  /// The protocol, and a `NodeDaemonHello`.
  hello,
  ready,
  /// A text: why the command cannot run here.
  cannot_run,
  /// A process, and its id on the host.
  started,
  /// A process, whether it is its error output, and a text, which is empty at the stream's end.
  output,
  /// It has passed on the last `input`.
  wants_input,
  /// A process, its wait status, and whether it was ended because the remote launcher had ended the node
  /// daemon.
  ended,
  /// No descendant is left of this many starts.
  idle,
  /// It leaves when the launcher has closed the channel.
  leave,

  // To a node daemon.
  /// `NodeDaemonConfig`.
  terms,
  /// A process, whether it gets `input`, how many share its host, and its own variables.
  start,
  /// A text, which is empty at the end.
  input,
  /// A process, whether it is its error output, and how many more bytes may come.
  credit,
  /// Ranks, to the end of the message, whose first processes have ended.
  released_ranks,
  /// A signal.
  signal,
  terminate_descendants,
  /// A process's id on the host.
  kill_leftovers,
  /// Whether to stop, or to continue.
  suspend,
  shut_down,

  heartbeat,
};

struct NodeDaemonHello {
  void write(PacketWriter& out) const;
  static NodeDaemonHello read(PacketReader& in);

  std::string host;
  /// As mpirun or srun has numbered it, or -1.
  std::int64_t rank = -1;
  /// Empty if it does not know.
  std::string launcher_address;
};

struct NodeDaemonConfig {
  /// When a node daemon leaves before it is dismissed. MPI learns of a rank's end only from that.
  enum class ExitPolicy : std::uint8_t { never, after_success, after_any_end, dying_as_its_process };

  void write(PacketWriter& out) const;
  static NodeDaemonConfig read(PacketReader& in);

  std::vector<std::string> command;
  std::string directory;
  /// They go over those of the node daemon itself.
  Variables variables;
  Duration liveness{};
  ExitPolicy exit_policy = ExitPolicy::never;
};

/// How a node daemon under mpirun or srun finds its launcher. It travels in `FANFOLD_NODE_DAEMON`.
struct ConnectInfo {
  static constexpr const char* variable = "FANFOLD_NODE_DAEMON";

  std::string encode() const;
  static ConnectInfo decode(const std::string& encoded);

  std::string key;
  unsigned port = 0;
  /// The remote launcher's variable that holds the node daemon's rank.
  std::string rank_variable;
  std::string host;
  std::vector<std::string> addresses;
};

void put_variables(PacketWriter& out, const Variables& variables);
Variables get_variables(PacketReader& in);

/// Messages over a buffered stream, and the silence between them.
class Channel {
 public:
  explicit Channel(BufferedStream stream);

  template <class... Fields>
  void send(MessageType type, const Fields&... fields) {
    PacketWriter out;
    out.put(type);
    (put(out, fields), ...);
    send_message(out.body());
  }

  /// Also beats, when that is due.
  void watch(Poller& poller, Duration liveness);
  void serve(const Poller& poller);
  /// The next whole message, which starts with its `MessageType`. Throws `Error` for a size that none has.
  std::optional<PacketReader> next();

  Duration silence() { return silence_.read(); }
  bool is_closed() const { return stream_.is_closed(); }
  void close() { stream_.close(); }

 private:
  template <class Field>
  static void put(PacketWriter& out, const Field& field) {
    if constexpr (std::is_convertible_v<Field, std::string_view>) {
      out.put_text(field);
    } else if constexpr (std::is_same_v<Field, Variables>) {
      put_variables(out, field);
    } else if constexpr (std::is_same_v<Field, std::vector<unsigned>>) {
      out.put_raw(std::as_bytes(std::span(field)));
    } else if constexpr (std::is_trivially_copyable_v<Field>) {
      out.put(field);
    } else {
      field.write(out);
    }
  }
  void send_message(ByteView message);

  BufferedStream stream_;
  bool has_found_marker_ = false;
  /// Of what the buffered stream has received. Erasing each message by itself would take quadratic time.
  std::size_t used_ = 0;
  Stopwatch silence_;
  TimePoint last_sent_ = Clock::now();
};

}  // namespace fanfold::detail

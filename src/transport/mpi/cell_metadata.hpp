// The replicated state machine behind the cell stores on MPI. cell_replica.hpp replicates it.
#pragma once

#include <map>

#include "base/packet.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

/// All that a job's cell stores hold apart from their cells: names, owners, properties and totals. Copies
/// that apply the same log entries in the same order stay equal. Applying an entry again after a retry has no
/// further effect.
class CellMetadata {
 public:
  /// A log entry is its kind, the cell store's number, and the fields listed below. The result is that
  /// number, or zero if the cell store has been removed, and then the fields after the arrow.
  enum class LogEntry : std::uint8_t {
    /// Has a name instead of the number.
    open,
    /// -> for each owner, its id and whether it has closed its cell.
    list,
    add_owner,
    close,
    /// Property, proposal -> the value that stands.
    set_once,
    /// -> total.
    total,
    /// `add` and `set`: the member's sequence number, amount -> whether the result fits, total.
    add,
    set,
    remove,
  };

  Packet apply(MemberId member, const Packet& log_entry);

  void encode(PacketWriter& out) const;
  static CellMetadata decode(PacketReader& in);

 private:
  struct Record {
    std::string name;
    /// Whether each owner has closed its cell.
    std::map<MemberId, bool> owners;
    std::map<std::uint8_t, std::string> properties;
    std::int64_t total = 0;
  };
  /// A member's last `add` or `set`. A retry has the same sequence number, and gets this result again.
  struct Change {
    std::uint64_t count = 0;
    std::int64_t total = 0;
    bool fits = false;
  };

  std::uint64_t open(const std::string& name);
  const Change& change(MemberId member, LogEntry kind, PacketReader& in, Record& record);

  std::uint64_t last_number_ = 0;
  std::map<std::string, std::uint64_t> numbers_;
  std::map<std::uint64_t, Record> records_;
  std::map<MemberId, Change> changes_;
};

}  // namespace fanfold::detail

#pragma once

#include <map>

#include "base/packet.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

/// All that a job's cell stores hold apart from their cells. Copies that get the same edicts stay the same,
/// and a log entry that comes twice counts once.
class CellMetadata {
 public:
  /// A log entry is its kind, the cell store's number and what is listed here. Its answer is the number,
  /// which is zero once the cell store is removed, and what follows the arrow.
  enum class LogEntry : std::uint8_t {
    /// A name in place of the number.
    open,
    /// -> for each owner, its id and whether it has sealed.
    list,
    add_owner,
    close,
    /// Question, proposal -> answer.
    set_once,
    /// -> total.
    total,
    /// The member's count of these two, amount -> whether it fits, total.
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
    /// Whether each has sealed.
    std::map<MemberId, bool> owners;
    std::map<std::uint8_t, std::string> properties;
    std::int64_t total = 0;
  };
  /// A member's last change of a total.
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

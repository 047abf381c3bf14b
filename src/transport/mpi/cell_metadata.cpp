#include "transport/mpi/cell_metadata.hpp"

namespace fanfold::detail {

Packet CellMetadata::apply(MemberId member, const Packet& log_entry) {
  PacketReader in(log_entry);
  const auto kind = in.get<LogEntry>();
  const auto found = records_.find(kind == LogEntry::open ? open(in.string()) : in.size());
  PacketWriter out;
  out.put_size(found == records_.end() ? 0 : found->first);
  if (found == records_.end()) return out.finish();
  Record& record = found->second;
  if (kind == LogEntry::list) {
    for (const auto& [owner, has_closed] : record.owners) {
      out.put(owner);
      out.put(has_closed);
    }
  } else if (kind == LogEntry::add_owner || kind == LogEntry::close) {
    record.owners[member] |= kind == LogEntry::close;
  } else if (kind == LogEntry::set_once) {
    const auto property = in.get<std::uint8_t>();
    out.put_text(record.properties.try_emplace(property, in.string()).first->second);
  } else if (kind == LogEntry::total) {
    out.put(record.total);
  } else if (kind == LogEntry::add || kind == LogEntry::set) {
    const Change& made = change(member, kind, in, record);
    out.put(made.fits);
    out.put(made.total);
  } else if (kind == LogEntry::remove) {
    numbers_.erase(record.name);
    records_.erase(found);
  }
  return out.finish();
}

std::uint64_t CellMetadata::open(const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(name, last_number_ + 1);
  if (is_new) records_[++last_number_].name = name;
  return entry->second;
}

const CellMetadata::Change& CellMetadata::change(MemberId member, LogEntry kind, PacketReader& in,
                                                 Record& record) {
  Change& last = changes_[member];
  const std::uint64_t count = in.size();
  if (count <= last.count) return last;
  last = {count, in.get<std::int64_t>(), true};
  if (kind == LogEntry::add) last.fits = !__builtin_add_overflow(record.total, last.total, &last.total);
  if (last.fits) record.total = last.total;
  return last;
}

void CellMetadata::encode(PacketWriter& out) const {
  out.put_size(last_number_);
  out.put_size(records_.size());
  for (const auto& [number, record] : records_) {
    out.put_size(number);
    out.put_text(record.name);
    out.put(record.total);
    out.put_size(record.owners.size());
    for (const auto& [owner, has_closed] : record.owners) {
      out.put(owner);
      out.put(has_closed);
    }
    out.put_size(record.properties.size());
    for (const auto& [property, answer] : record.properties) {
      out.put(property);
      out.put_text(answer);
    }
  }
  out.put_size(changes_.size());
  for (const auto& [member, change] : changes_) {
    out.put(member);
    out.put(change);
  }
}

CellMetadata CellMetadata::decode(PacketReader& in) {
  CellMetadata metadata;
  metadata.last_number_ = in.size();
  for (std::uint64_t records = in.size(); records > 0; --records) {
    const std::uint64_t number = in.size();
    Record& record = metadata.records_[number];
    record.name = in.string();
    metadata.numbers_[record.name] = number;
    record.total = in.get<std::int64_t>();
    for (std::uint64_t owners = in.size(); owners > 0; --owners) {
      bool& has_closed = record.owners[in.get<MemberId>()];
      has_closed = in.get<bool>();
    }
    for (std::uint64_t properties = in.size(); properties > 0; --properties) {
      std::string& answer = record.properties[in.get<std::uint8_t>()];
      answer = in.string();
    }
  }
  for (std::uint64_t changes = in.size(); changes > 0; --changes) {
    Change& change = metadata.changes_[in.get<MemberId>()];
    change = in.get<Change>();
  }
  return metadata;
}

}  // namespace fanfold::detail

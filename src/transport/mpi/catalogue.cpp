#include "transport/mpi/catalogue.hpp"

namespace fanfold::detail {

Packet Catalogue::apply(MemberId member, const Packet& log_entry) {
  PacketReader in(log_entry);
  const auto kind = in.get<LogEntry>();
  const auto found = records_.find(kind == LogEntry::open ? open(in.string()) : in.size());
  PacketWriter out;
  out.put_size(found == records_.end() ? 0 : found->first);
  if (found == records_.end()) return out.finish();
  Record& record = found->second;
  if (kind == LogEntry::list) {
    for (const auto& [owner, has_sealed] : record.owners) {
      out.put(owner);
      out.put(has_sealed);
    }
  } else if (kind == LogEntry::enrol || kind == LogEntry::seal) {
    record.owners[member] |= kind == LogEntry::seal;
  } else if (kind == LogEntry::settle) {
    const auto question = in.get<std::uint8_t>();
    out.put_text(record.answers.try_emplace(question, in.string()).first->second);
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

std::uint64_t Catalogue::open(const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(name, last_number_ + 1);
  if (is_new) records_[++last_number_].name = name;
  return entry->second;
}

const Catalogue::Change& Catalogue::change(MemberId member, LogEntry kind, PacketReader& in, Record& record) {
  Change& last = changes_[member];
  const std::uint64_t count = in.size();
  if (count <= last.count) return last;
  last = {count, in.get<std::int64_t>(), true};
  if (kind == LogEntry::add) last.fits = !__builtin_add_overflow(record.total, last.total, &last.total);
  if (last.fits) record.total = last.total;
  return last;
}

void Catalogue::encode(PacketWriter& out) const {
  out.put_size(last_number_);
  out.put_size(records_.size());
  for (const auto& [number, record] : records_) {
    out.put_size(number);
    out.put_text(record.name);
    out.put(record.total);
    out.put_size(record.owners.size());
    for (const auto& [owner, has_sealed] : record.owners) {
      out.put(owner);
      out.put(has_sealed);
    }
    out.put_size(record.answers.size());
    for (const auto& [question, answer] : record.answers) {
      out.put(question);
      out.put_text(answer);
    }
  }
  out.put_size(changes_.size());
  for (const auto& [member, change] : changes_) {
    out.put(member);
    out.put(change);
  }
}

Catalogue Catalogue::decode(PacketReader& in) {
  Catalogue catalogue;
  catalogue.last_number_ = in.size();
  for (std::uint64_t records = in.size(); records > 0; --records) {
    const std::uint64_t number = in.size();
    Record& record = catalogue.records_[number];
    record.name = in.string();
    catalogue.numbers_[record.name] = number;
    record.total = in.get<std::int64_t>();
    for (std::uint64_t owners = in.size(); owners > 0; --owners) {
      bool& has_sealed = record.owners[in.get<MemberId>()];
      has_sealed = in.get<bool>();
    }
    for (std::uint64_t answers = in.size(); answers > 0; --answers) {
      std::string& answer = record.answers[in.get<std::uint8_t>()];
      answer = in.string();
    }
  }
  for (std::uint64_t changes = in.size(); changes > 0; --changes) {
    Change& change = catalogue.changes_[in.get<MemberId>()];
    change = in.get<Change>();
  }
  return catalogue;
}

}  // namespace fanfold::detail

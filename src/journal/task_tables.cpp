#include "journal/task_tables.hpp"

#include "base/text.hpp"
#include "journal/format.hpp"

namespace fanfold::detail {

MarkTable::MarkTable(Database& database, std::uint64_t salt)
    : salt_(salt),
      all_(database, "SELECT items, digest, checksum FROM marks ORDER BY items"),
      erase_(database, "DELETE FROM marks WHERE items = ?"),
      insert_(database, "INSERT INTO marks VALUES (?, ?, ?)") {}

std::vector<InputMark> MarkTable::verify(Damage& damage) {
  std::vector<InputMark> marks;
  for (all_.start(); all_.next();) {
    const InputMark mark{all_.number(0), all_.number(1)};
    if (all_.number(2) == row_checksum(salt_, Table::marks, mark.count, mark.digest)) {
      marks.push_back(mark);
    } else {
      damage.push_back(
          {mark.count, fmt::format("the digest of the first {} fails its checksum, and is set aside",
                                   counted(mark.count, "item"))});
    }
  }
  return marks;
}

void MarkTable::add(const InputMark& mark) {
  insert_.run(mark.count, mark.digest, row_checksum(salt_, Table::marks, mark.count, mark.digest));
}

FailureTable::FailureTable(Database& database, std::uint64_t salt)
    : salt_(salt),
      all_(database, "SELECT task, kind, message, traceback, checksum FROM failures"),
      erase_(database, "DELETE FROM failures WHERE task BETWEEN ? AND ?"),
      insert_(database, "INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?)") {}

void FailureTable::verify(Damage& damage) {
  for (all_.start(); all_.next();) {
    const std::uint64_t task = all_.number(0);
    if (all_.number(4) !=
        row_checksum(salt_, Table::failures, task, all_.number(1), all_.bytes(2), all_.bytes(3))) {
      damage.push_back(
          {task, fmt::format("the record of how task {} failed fails its checksum, and is set aside", task)});
    }
  }
}

std::vector<Failure> FailureTable::all() {
  std::vector<Failure> failures;
  for (all_.start(); all_.next();)
    failures.push_back({all_.number(0), static_cast<FailureKind>(all_.number(1)), std::string(all_.bytes(2)),
                        std::string(all_.bytes(3))});
  return failures;
}

void FailureTable::put(const Failure& failure) {
  // However much a task says, its row stays within SQLite's limits.
  constexpr std::size_t longest_stored_text = 512U << 10U;
  const auto kind = static_cast<std::uint64_t>(failure.kind);
  const auto message = std::string_view(failure.message).substr(0, longest_stored_text);
  const auto traceback = std::string_view(failure.traceback).substr(0, longest_stored_text);
  insert_.run(failure.index, kind, message, traceback,
              row_checksum(salt_, Table::failures, failure.index, kind, message, traceback));
}

std::uint64_t SampleTable::checksum_of(const TaskSample& sample) const {
  return row_checksum(salt_, Table::samples, id_of(sample.leaf), sample.task, sample.item, sample.nanoseconds,
                      sample.platform, sample.digest, sample.result);
}

std::vector<TaskSample> SampleTable::verify(Damage& damage) {
  std::vector<TaskSample> samples;
  Statement row(database_,
                "SELECT place, task, item, nanoseconds, platform, digest, result, checksum FROM samples");
  while (row.next()) {
    TaskSample sample{
        TaskLeaf{row.number(0)},  row.number(1), row.number(2), row.number(3), row.number(4), row.number(5),
        std::string(row.bytes(6))};
    if (row.number(7) == checksum_of(sample)) {
      samples.push_back(std::move(sample));
    } else {
      damage.push_back(
          {id_of(sample.leaf), "a result for the spot check fails its checksum, and is set aside"});
    }
  }
  return samples;
}

void SampleTable::replace_all(const std::vector<TaskSample>& samples) {
  database_.execute("DELETE FROM samples");
  Statement insert(database_, "INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  for (const TaskSample& sample : samples) {
    insert.run(id_of(sample.leaf), sample.task, sample.item, sample.nanoseconds, sample.platform,
               sample.digest, sample.result, checksum_of(sample));
  }
}

}  // namespace fanfold::detail

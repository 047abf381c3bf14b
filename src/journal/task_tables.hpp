#pragma once

#include "journal/damage.hpp"
#include "journal/database.hpp"
#include "journal/journal.hpp"

namespace fanfold::detail {

/// The table `marks`.
class MarkTable {
 public:
  MarkTable(Database& database, std::uint64_t salt);

  /// The sound marks, in order.
  std::vector<InputMark> verify(Damage& damage);
  void erase(std::uint64_t key) { erase_.run(key); }
  void add(const InputMark& mark);

 private:
  std::uint64_t salt_;
  Statement all_;
  Statement erase_;
  Statement insert_;
};

/// The table `failures`. A failure is stored under its task's place.
class FailureTable {
 public:
  FailureTable(Database& database, std::uint64_t salt);

  void verify(Damage& damage);
  std::vector<Failure> all();
  void erase(std::uint64_t key) { erase_.run(key, key); }
  void erase_within(Range range) { erase_.run(range.lo, range.hi - 1); }
  void put(const Failure& failure);

 private:
  std::uint64_t salt_;
  Statement all_;
  Statement erase_;
  Statement insert_;
};

/// The table `samples`. Format 1 lacks it, so no statement is prepared before it is needed.
class SampleTable {
 public:
  SampleTable(Database& database, std::uint64_t salt) : database_(database), salt_(salt) {}

  /// The sound samples.
  std::vector<TaskSample> verify(Damage& damage);
  void erase(std::uint64_t key) { Statement(database_, "DELETE FROM samples WHERE place = ?").run(key); }
  void replace_all(const std::vector<TaskSample>& samples);

 private:
  std::uint64_t checksum_of(const TaskSample& sample) const;

  Database& database_;
  std::uint64_t salt_;
};

}  // namespace fanfold::detail

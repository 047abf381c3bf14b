// Whatever happens to a journal, opening it gives stored results or a clear refusal, never wrong ones.

#include <sys/resource.h>

#include <csignal>

#include "journal/database.hpp"
#include "journal/lease.hpp"
#include "journal/support.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t page_size = 4096;

/// Forty pieces of two tasks each, on several pages and with overflow pages, and a mark at every 20 items.
class Damaging : public RunFolderTest {
 protected:
  Damaging() {
    JournalUpdate update{{mark_at(20), mark_at(40), mark_at(60), mark_at(80)}, {}, {}, {}, "x,y"};
    for (Index task = 0; task < 80; task += 2) update.pieces.push_back(stored_piece({task, task + 2}));
    update.failures.push_back({81, FailureKind::crash, "diverged", ""});
    Journal(folder, identity).commit(update);
    valid = read_file(path);
  }

  static Piece stored_piece(Range range) { return piece_of(range, range.lo == 10 ? 9000 : 150); }

  void edit(const char* sql) {
    Lease lease(folder);
    Database(path, lease).execute(sql);
  }

  std::string refusal() {
    return message_of([this] { Journal(folder, identity); });
  }

  static void expect_only_stored_results(Journal& journal) {
    EXPECT_EQ(journal.seed(), 42U);
    EXPECT_EQ(journal.annotation(), "x,y");
    for (const InputMark& mark : journal.marks()) EXPECT_EQ(mark.digest, mark_at(mark.count).digest);
    for (const Range range : journal.finished()) {
      EXPECT_LE(range.hi, journal.marks().back().count);
      EXPECT_TRUE(parts_of(journal.load(range)) == parts_of(stored_piece(range).content));
    }
  }

  /// Returns whether the journal opened. If it does, it must also take the run to its end.
  bool survives(const std::string& damaged) {
    overwrite(path, damaged);
    std::optional<Journal> journal;
    try {
      journal.emplace(folder, identity);
    } catch (const JournalError& error) {
      EXPECT_THAT(error.what(), HasSubstr(path));
      EXPECT_TRUE(read_file(path) == damaged);
      return false;
    }
    expect_only_stored_results(*journal);
    journal->commit({{mark_at(90)}, {}, {stored_piece({0, 90})}});
    journal.reset();
    EXPECT_THAT(journal.emplace(folder, identity).finished(), ElementsAre(Range{0, 90}));
    EXPECT_THAT(journal->warnings(), IsEmpty());
    return true;
  }

  std::string flipped(std::size_t offset) const {
    std::string damaged = valid;
    damaged.at(offset) = static_cast<char>(damaged.at(offset) ^ (1U << (offset % 8)));
    return damaged;
  }

  const std::string path = database_path(folder);
  std::string valid;
};

TEST_F(Damaging, CutAtManyLengths) {
  for (std::size_t size = 0; size + page_size <= valid.size(); size += size < 120 ? 17 : 509) {
    EXPECT_FALSE(survives(valid.substr(0, size))) << size;
  }
  for (const std::size_t lost : {1, 2, 100, 2000}) survives(valid.substr(0, valid.size() - lost));
}

TEST_F(Damaging, EachPageZeroed) {
  for (std::size_t offset = 0; offset < valid.size(); offset += page_size) {
    SCOPED_TRACE(offset);
    survives(std::string(valid).replace(offset, page_size, page_size, '\0'));
  }
}

TEST_F(Damaging, ABitFlippedAtManyOffsets) {
  int opened = 0;
  int refused = 0;
  for (std::size_t offset = 0; offset < valid.size(); ++offset) {
    // A page's header and its last cell hold the most structure.
    const bool at_an_edge = (offset + 40) % page_size < 56 || offset < 100;
    if (offset % (at_an_edge ? 3 : 397) != 0) continue;
    SCOPED_TRACE(offset);
    ++(survives(flipped(offset)) ? opened : refused);
  }
  EXPECT_GT(opened, 20);
  EXPECT_GT(refused, 20);
}

TEST_F(Damaging, ADamagedPieceCostsOnlyItsTasks) {
  overwrite(path, flipped(valid.find("<results 50..52>")));
  const Journal journal(folder, identity);
  EXPECT_EQ(journal.finished().size(), 39U);
  EXPECT_THAT(journal.warnings(),
              ElementsAre(AllOf(HasSubstr(path), HasSubstr("tasks 50 to 51"), HasSubstr("checksum"))));
}

TEST_F(Damaging, ARowIsValidOnlyUnderItsOwnKeyAndRun) {
  const std::string other = root + "/other";
  Journal(other, identity).commit({{mark_at(2)}, {}, {stored_piece({0, 2})}});
  edit(fmt::format(
           "ATTACH '{}' AS other; REPLACE INTO pieces SELECT * FROM other.pieces;"
           "REPLACE INTO pieces SELECT 4, tasks, file, bytes, attachments, checksum, content FROM pieces "
           "WHERE place = 2",
           database_path(other))
           .c_str());
  EXPECT_THAT(Journal(folder, identity).warnings(),
              ElementsAre(HasSubstr("tasks 0 to 1"), HasSubstr("tasks 4 to 5")));
}

TEST_F(Damaging, ALaterMarkCoversForADamagedOne) {
  edit("UPDATE marks SET digest = 1 WHERE items = 40; UPDATE failures SET kind = 0");
  const Journal journal(folder, identity);
  EXPECT_EQ(journal.finished().size(), 40U);
  EXPECT_THAT(journal.warnings(), ElementsAre(HasSubstr("first 40 items"), HasSubstr("task 81")));
}

TEST_F(Damaging, PiecesBeyondTheLastValidMarkNeverComeBack) {
  edit("UPDATE marks SET digest = 1 WHERE items = 60; DELETE FROM marks WHERE items = 80");
  {
    Journal journal(folder, identity);
    EXPECT_EQ(journal.finished().back(), (Range{38, 40}));
    EXPECT_THAT(journal.warnings().back(), HasSubstr("and 10 more"));
    journal.commit({{{60, 7}, {80, 8}}});
  }
  const Journal journal(folder, identity);
  EXPECT_EQ(journal.finished().back(), (Range{38, 40}));
  EXPECT_THAT(journal.warnings(), IsEmpty());
}

TEST_F(Damaging, ADamagedValueFileCostsOnlyItsTasks) {
  const std::vector<std::pair<const char*, std::function<void(const std::string&)>>> harms = {
      {"is missing", [](const std::string& file) { std::filesystem::remove(file); }},
      {"has 5 bytes", [](const std::string& file) { std::filesystem::resize_file(file, 5); }},
      {"fails its checksum",
       [](const std::string& file) { overwrite(file, read_file(file).replace(99, 1, "?")); }}};
  for (const auto& [cause, harm] : harms) {
    Journal(folder, identity).commit({{}, {}, {piece_of({0, 2}, mebibyte)}});
    const std::string file = files_in(values_path(folder)).at(0);
    harm(file);
    const Journal journal(folder, identity);
    EXPECT_EQ(journal.finished().size(), 39U);
    EXPECT_THAT(journal.warnings(), ElementsAre(HasSubstr(fmt::format("{} {}", file, cause))));
    EXPECT_THAT(files_in(values_path(folder)), IsEmpty());
  }
}

TEST_F(Damaging, DamageToTheIdentityIsRefusedEvenWithForce) {
  Journal(folder, identity).commit({{}, {}, {piece_of({0, 2}, mebibyte)}});
  valid = read_file(path);
  identity.force = true;
  for (const char* sql :
       {"UPDATE run SET seed = 43", "UPDATE run SET annotation = ''", "DELETE FROM run",
        "DELETE FROM ingredients WHERE position = 1", "UPDATE ingredients SET forceable = 1",
        "DROP TABLE marks", "PRAGMA application_id = 7"}) {
    overwrite(path, valid);
    edit(sql);
    EXPECT_THAT(refusal(), AllOf(HasSubstr(path + " is damaged"), HasSubstr("Restore it"))) << sql;
    EXPECT_EQ(files_in(values_path(folder)).size(), 1U);
  }
}

TEST_F(Damaging, ADamagedSampleIsSetAside) {
  Journal(folder, identity)
      .commit({.samples = {{{.leaf = TaskLeaf{1}, .digest = 7}, {.leaf = TaskLeaf{2}, .digest = 8}}}});
  edit("UPDATE samples SET digest = 9 WHERE place = 1");
  const Journal journal(folder, identity);
  EXPECT_THAT(journal.warnings(), ElementsAre(HasSubstr("spot check fails its checksum")));
  EXPECT_THAT(journal.samples(), ElementsAre(testing::Field(&TaskSample::leaf, TaskLeaf{2})));
}

TEST_F(Damaging, ANewerVersionIsRefusedByName) {
  edit("PRAGMA user_version = 3");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("format version 3"), HasSubstr("upgrade")));
}

/// A commit that outgrows the cache and makes a value file meets a limit on the size of files.
class Interrupting : public Damaging {
 protected:
  Interrupting() {
    for (Index task = 0; task < 80; task += 20) update.pieces.push_back(piece_of({task, task + 20}, 700'000));
    update.pieces.push_back(piece_of({80, 90}, mebibyte));
  }

  static void limit_files(rlim_t bytes, void (*at_the_limit)(int)) {
    std::ignore = std::signal(SIGXFSZ, at_the_limit);
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = std::min(bytes, limit.rlim_max);
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }

  void expect_the_state_before() {
    Journal journal(folder, identity);
    EXPECT_EQ(journal.finished().size(), 40U);
    EXPECT_THAT(journal.warnings(), IsEmpty());
    EXPECT_THAT(files_in(values_path(folder)), IsEmpty());
    expect_only_stored_results(journal);
  }

  JournalUpdate update{{mark_at(90)}, {}, {}, {}, "other columns"};
  const std::vector<rlim_t> limits = {0, 600, 10'000, 45'000, 300'000, 1'000'000, 1'500'000, 2'700'000};
};

TEST_F(Interrupting, AKillInMidCommitLeavesTheCommitBefore) {
  for (const rlim_t limit : limits) {
    SCOPED_TRACE(limit);
    const pid_t child = start_child([&] {
      Journal journal(folder, identity);
      limit_files(limit, [](int) { std::ignore = ::raise(SIGKILL); });
      journal.commit(update);
      return 0;
    });
    EXPECT_EQ(wait_for(child), -SIGKILL);
    expect_the_state_before();
  }
}

TEST_F(Interrupting, ARunStartedRightAfterAKillTakesOver) {
  for (int round = 0; round < 20; ++round) {
    const pid_t child = start_child([&]() -> int {
      Journal journal(folder, identity);
      while (true) journal.commit({{}, {}, {stored_piece({10, 12})}});
    });
    EXPECT_TRUE(eventually([&] { return path_exists(path + "-journal") && lease_holder(folder); }));
    ::kill(child, SIGKILL);
    expect_the_state_before();
    EXPECT_EQ(wait_for(child), -SIGKILL);
  }
}

TEST_F(Interrupting, AFullDiskIsNamedAndLeavesTheCommitBefore) {
  for (const rlim_t limit : limits) {
    SCOPED_TRACE(limit);
    const pid_t child = start_child([&] {
      Journal journal(folder, identity);
      limit_files(limit, SIG_IGN);
      const std::string message = message_of([&] { journal.commit(update); });
      return testing::Value(message, AllOf(HasSubstr(folder), HasSubstr("File too large"))) ? 0 : 1;
    });
    EXPECT_EQ(wait_for(child), 0);
    expect_the_state_before();
  }
}

TEST_F(Interrupting, ACommitCanBeRepeatedOnceThereIsRoom) {
  for (const rlim_t limit : limits) {
    SCOPED_TRACE(limit);
    overwrite(path, valid);
    const pid_t child = start_child([&] {
      Journal journal(folder, identity);
      limit_files(limit, SIG_IGN);
      message_of([&] { journal.commit(update); });
      limit_files(RLIM_INFINITY, SIG_IGN);
      journal.commit(update);
      return 0;
    });
    EXPECT_EQ(wait_for(child), 0);
    EXPECT_EQ(Journal(folder, identity).finished().size(), update.pieces.size());
  }
}

TEST_F(Interrupting, AKillWhileTheJournalIsMadeLeavesAUsableFolder) {
  for (const rlim_t limit : {0, 400, 10'000}) {
    folder = fmt::format("{}/new-{}", root, limit);
    const pid_t child = start_child([&] {
      limit_files(limit, [](int) { std::ignore = ::raise(SIGKILL); });
      return static_cast<int>(Journal(folder, identity).seed());
    });
    EXPECT_EQ(wait_for(child), -SIGKILL);
    EXPECT_THAT(Journal(folder, identity).finished(), IsEmpty());
  }
}

}  // namespace
}  // namespace fanfold::detail

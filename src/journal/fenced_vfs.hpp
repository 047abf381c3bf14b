// A SQLite VFS (its layer for file access) that takes no locks, and changes files only while a lease is held.
//
// A process that is suspended in the middle of a commit may wake after another host has taken over. Neither
// the rest of its commit nor its rollback may then reach the files.
#pragma once

#include <sqlite3.h>

#include <string>
#include <utility>

namespace fanfold::detail {

class Lease;

class FencedVfs {
 public:
  explicit FencedVfs(Lease& lease);
  FencedVfs(const FencedVfs&) = delete;
  FencedVfs& operator=(const FencedVfs&) = delete;
  ~FencedVfs();

  const char* name() const { return name_.c_str(); }
  /// The `errno` of the first change that failed since the last call, or 0. SQLite's rollback loses it.
  int take_errno() { return std::exchange(errno_, 0); }

 private:
  struct Vfs {
    sqlite3_vfs table;
    FencedVfs* owner;
  };
  struct Methods {
    sqlite3_io_methods table;
    const sqlite3_io_methods* plain;
    FencedVfs* owner;
  };

  template <class Change>
  int guard(int refusal, Change change);

  static int open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* granted);
  static int remove(sqlite3_vfs* vfs, const char* path, int sync_folder);
  static int write(sqlite3_file* file, const void* content, int size, sqlite3_int64 offset);
  static int truncate(sqlite3_file* file, sqlite3_int64 size);
  static int sync(sqlite3_file* file, int flags);
  static const Methods& methods_of(const sqlite3_file* file);

  Lease& lease_;
  std::string name_;
  sqlite3_vfs* plain_;
  Vfs vfs_{};
  int errno_ = 0;
};

}  // namespace fanfold::detail

#include "journal/fenced_vfs.hpp"

#include <cerrno>
#include <new>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "journal/lease.hpp"

namespace fanfold::detail {

FencedVfs::FencedVfs(Lease& lease)
    : lease_(lease),
      name_(fmt::format("fanfold-{:016x}", random_bits())),
      plain_(sqlite3_vfs_find("unix-none")) {
  if (plain_ == nullptr)
    throw JournalError("this SQLite has no unix-none VFS: use a standard build of SQLite");
  vfs_ = {*plain_, this};
  vfs_.table.zName = name_.c_str();
  vfs_.table.szOsFile += sizeof(Methods);
  vfs_.table.xOpen = open;
  vfs_.table.xDelete = remove;
  sqlite3_vfs_register(&vfs_.table, 0);
}

FencedVfs::~FencedVfs() { sqlite3_vfs_unregister(&vfs_.table); }

template <class Change>
int FencedVfs::guard(int refusal, Change change) {
  if (!lease_.held()) return refusal;
  errno = 0;
  const int result = change();
  if (result != SQLITE_OK && errno_ == 0) errno_ = errno;
  return result;
}

int FencedVfs::open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* granted) {
  FencedVfs& self = *reinterpret_cast<Vfs*>(vfs)->owner;
  file->pMethods = nullptr;
  const int result = self.guard(SQLITE_CANTOPEN,
                                [&] { return self.plain_->xOpen(self.plain_, path, file, flags, granted); });
  if (result != SQLITE_OK) return result;

  // Each file gets its own table of methods, in the extra bytes that `szOsFile` reserves after the plain
  // file.
  void* room = reinterpret_cast<char*>(file) + self.plain_->szOsFile;
  auto* methods = new (room) Methods{*file->pMethods, file->pMethods, &self};
  methods->table.xWrite = write;
  methods->table.xTruncate = truncate;
  methods->table.xSync = sync;
  file->pMethods = &methods->table;
  return SQLITE_OK;
}

int FencedVfs::remove(sqlite3_vfs* vfs, const char* path, int sync_folder) {
  FencedVfs& self = *reinterpret_cast<Vfs*>(vfs)->owner;
  return self.guard(SQLITE_IOERR_DELETE,
                    [&] { return self.plain_->xDelete(self.plain_, path, sync_folder); });
}

const FencedVfs::Methods& FencedVfs::methods_of(const sqlite3_file* file) {
  return *reinterpret_cast<const Methods*>(file->pMethods);
}

int FencedVfs::write(sqlite3_file* file, const void* content, int size, sqlite3_int64 offset) {
  const Methods& methods = methods_of(file);
  return methods.owner->guard(SQLITE_IOERR_WRITE,
                              [&] { return methods.plain->xWrite(file, content, size, offset); });
}

int FencedVfs::truncate(sqlite3_file* file, sqlite3_int64 size) {
  const Methods& methods = methods_of(file);
  return methods.owner->guard(SQLITE_IOERR_TRUNCATE, [&] { return methods.plain->xTruncate(file, size); });
}

int FencedVfs::sync(sqlite3_file* file, int flags) {
  const Methods& methods = methods_of(file);
  return methods.owner->guard(SQLITE_IOERR_FSYNC, [&] { return methods.plain->xSync(file, flags); });
}

}  // namespace fanfold::detail

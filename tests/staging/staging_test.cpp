#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "staging/archive.hpp"
#include "staging/host_cache.hpp"
#include "temporary_folder.hpp"

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Staging : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(root_ / "home");
    fs::current_path(root_ / "home");
    ::setenv("FANFOLD_CACHE", (root_ / "cache").c_str(), 1);
  }
  void TearDown() override { fs::current_path(before_); }

  static void write(const fs::path& path, const std::string& content) {
    fs::create_directories(fs::absolute(path).parent_path());
    replace_file(path, bytes_of(content), false);
  }

  /// Returns how many bytes had to come.
  static std::uint64_t obtain(const SentFiles& sent) {
    std::uint64_t bytes = 0;
    const auto fetch = [&](const std::vector<BlobChunk>& chunks) {
      std::vector<Blob> parts;
      for (const BlobChunk& chunk : chunks) {
        const auto file = std::ranges::find(sent.files, chunk.digest,
                                            [](const SentFile& each) { return each.blob_ref.digest; });
        parts.push_back(sent.read(*file, chunk.offset, chunk.size));
        bytes += chunk.size;
      }
      return std::optional(parts);
    };
    HostCache cache({fetch, [] {}});
    EXPECT_TRUE(cache.obtain(sent.files));
    const fs::path tree = cache.arrange(sent.files);
    for (const SentFile& file : sent.files)
      EXPECT_TRUE(has_content(tree / file.path, file.blob_ref, [] {})) << file.path;
    return bytes;
  }

  static SentFiles measured(const std::vector<std::string>& given, bool hold = false) {
    SentFiles sent = SentFiles::find(given, {"run"});
    sent.measure(hold);
    return sent;
  }

  const fs::path before_ = fs::current_path();
  const TemporaryFolder root_;
};

TEST_F(Staging, AnArchiveKeepsFilesLinksAndModes) {
  write("task/a b/\n", "text");
  write("task/empty", "");
  fs::permissions("task/empty", fs::perms::owner_exec, fs::perm_options::add);
  fs::create_symlink("/nowhere", "task/link");
  ::mkfifo("task/pipe", 0600);
  ArchiveWriter archive;
  archive.add_folder("task", "7");
  unpack_archive(std::move(archive).finish(), ".");
  EXPECT_EQ(read_file("7/a b/\n"), "text");
  EXPECT_EQ(fs::status("7/empty").permissions(), fs::status("task/empty").permissions());
  EXPECT_EQ(fs::last_write_time("7/empty"), fs::last_write_time("task/empty"));
  EXPECT_EQ(fs::read_symlink("7/link"), "/nowhere");
  EXPECT_FALSE(fs::exists("7/pipe"));
}

TEST_F(Staging, AnArchiveWritesOnlyInItsFolder) {
  write("task/file", "");
  fs::create_directory("into");
  for (const char* name : {"../outside", "/outside", "..", "missing/inside"}) {
    ArchiveWriter archive;
    archive.add_folder("task", name);
    EXPECT_THROW(unpack_archive(std::move(archive).finish(), "into"), Error) << name;
  }
  EXPECT_FALSE(fs::exists("outside") || fs::exists("file"));
}

TEST_F(Staging, AFolderIsSentWithoutWhatTheRunWrites) {
  for (const char* path : {"data/a", "data/deep/b", "run/journal", "data/__pycache__/c"}) write(path, path);
  const SentFiles sent = measured({".", "data/a", fs::absolute("data/deep/")});
  ASSERT_EQ(sent.files.size(), 2U);
  EXPECT_EQ(sent.files[1].path, "data/deep/b");
}

TEST_F(Staging, APathThatCannotBeSentIsNamed) {
  write("../secret", "");
  fs::create_directory("loop");
  fs::create_directory_symlink(".", "loop/again");
  for (const auto& bad : {std::pair("../secret", "does not lie within"),
                          {"a/../../secret", "does not lie within"},
                          {"/etc", "does not lie within"},
                          {"absent", "No such file"},
                          {"loop", "circle"}})
    EXPECT_THAT([&] { measured({bad.first}); }, ThrowsMessage<InvalidInput>(HasSubstr(bad.second)));
}

TEST_F(Staging, EachVersionIsFetchedOnce) {
  const std::string large(20U << 20U, 'x');
  write("large", large);
  write("twin", large);
  write("empty", "");
  write("small", "1");
  EXPECT_EQ(obtain(measured({"."})), large.size() + 1);
  EXPECT_EQ(obtain(measured({"."})), 0U);
  write("small", "22");
  EXPECT_EQ(obtain(measured({"."})), 2U);
}

TEST_F(Staging, AnEditAfterTheCallIsUnseenOrNamed) {
  write("input", "before");
  const SentFiles held = measured({"input"}, true);
  const SentFiles not_held = measured({"input"});
  write("input", "edited");
  EXPECT_THAT([&] { obtain(not_held); }, ThrowsMessage<Error>(HasSubstr("the file input has changed")));
  EXPECT_EQ(obtain(held), 6U);
}

}  // namespace
}  // namespace fanfold::detail

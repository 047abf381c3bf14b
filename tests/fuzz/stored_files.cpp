// Files that one of Fanfold's processes writes, and another reads.
#include <filesystem>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "batch/record.hpp"
#include "fuzz/targets.hpp"
#include "journal/folder.hpp"
#include "journal/preview.hpp"
#include "staging/archive.hpp"

namespace fanfold::detail::fuzz {

void archive(std::string_view input) {
  namespace fs = std::filesystem;
  const fs::path outer = empty_folder();
  fs::create_directory(outer / "into");
  const auto require_contained = [&] {
    require(std::distance(fs::directory_iterator(outer), {}) == 1, "nothing is written beside the folder");
  };
  try {
    unpack_archive(Blob::borrow(bytes_of(input)), outer / "into");
  } catch (const Error&) {
    require_contained();
    throw;
  }
  require_contained();
}

// No mutation would find the checksum, so the input gets one.
void job_record(std::string_view input) {
  const std::string_view content = input.substr(std::min(input.find("fanfold-record "), input.size()));
  const std::optional<Record> record =
      Record::decode(fmt::format("{}checksum 16\n{:016x}\n", input, hash_bytes(bytes_of(content))));
  if (!record) throw Error("the record is not whole");
  const std::optional<Record> again = accepted([&] { return Record::decode(record->encode()); });
  require(again && again->fields() == record->fields(), "a record comes back");
}

// The input is the body of a preview's packet, and gets its size and the checksum.
void preview(std::string_view input) {
  const std::string folder = empty_folder();
  PacketWriter file;
  file.put(std::uint64_t{input.size()});
  file.put_raw(bytes_of(input));
  file.put(hash_bytes(file.body(), 1));
  replace_file(preview_path(folder), file.body(), false);
  const std::optional<Preview> read = accepted([&] { return read_preview(folder); });
  if (!read) throw Error("the preview is not whole");
  accepted([&] { write_preview(folder, *read); });
  const std::optional<Preview> again = read_preview(folder);
  require(again && again->count == read->count && again->annotation == read->annotation,
          "a preview comes back");
}

}  // namespace fanfold::detail::fuzz

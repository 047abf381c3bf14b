#include "journal/preview.hpp"

#include <limits>

#include "base/files.hpp"
#include "base/flat_packet.hpp"
#include "base/hash.hpp"
#include "journal/folder.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t max_history_points = 400;
/// The version seeds the checksum, so a file of another version is ignored like a damaged file.
constexpr std::uint64_t preview_version = 1;

Packet encode_preview(const Preview& preview, const Value& value) {
  PacketWriter out(&lend_blobs());
  out.put_text(preview.fold);
  encode(out, value);
  out.put(preview.count);
  encode(out, preview.keys && !value.is_none() ? Value(List{{preview.keys->begin(), preview.keys->end()}})
                                               : Value());
  out.put_text(preview.annotation);
  out.put_text(preview.key_name);
  for (const History::Point& point : preview.history.points()) out.put(point);
  return out.finish();
}

}  // namespace

void History::add(Index count, const Estimate& estimate) {
  while (!points_.empty() && points_.back().count >= count) points_.pop_back();
  // The new point replaces the latest point, unless the latest is far enough from its predecessor.
  if (const std::size_t size = points_.size();
      size > 1 && points_[size - 1].count - points_[size - 2].count < count / max_history_points)
    points_.pop_back();
  if (points_.size() >= max_history_points) {
    for (std::size_t at = 0; at < points_.size() / 2; ++at) points_[at] = points_[2 * at];
    points_.resize(points_.size() / 2);
  }
  points_.push_back(
      {count, estimate.value, estimate.standard_error.value_or(std::numeric_limits<double>::quiet_NaN())});
}

void write_preview(const std::string& folder, const Preview& preview) {
  Packet packet = encode_preview(preview, preview.value);
  if (packet.size() > largest_preview) packet = encode_preview(preview, {});
  Bytes content(flat_size(packet));
  write_flat(packet, content.data());
  const std::uint64_t checksum = hash_bytes(content.view(), preview_version);
  content.append(std::as_bytes(std::span(&checksum, 1)));
  with_journal_errors([&] { replace_file(preview_path(folder), content.view(), false); });
}

std::optional<Preview> read_preview(const std::string& folder) {
  try {
    const Blob whole = Blob::own(open_as_blob(preview_path(folder)).release());
    if (whole.size() <= sizeof(std::uint64_t)) return std::nullopt;
    PacketReader file({whole, {}});
    const Blob content = file.slice(whole.size() - sizeof(std::uint64_t));
    if (file.get<std::uint64_t>() != hash_bytes(content.view(), preview_version)) return std::nullopt;
    PacketReader in(share_flat(content));
    Preview preview{in.string(), decode(in), in.get<Index>()};
    if (const Value keys = decode(in); !keys.is_none()) {
      preview.keys.emplace();
      for (const Value& key : keys.get<List>().items) preview.keys->push_back(key.get<std::string>());
    }
    preview.annotation = in.string();
    preview.key_name = in.string();
    std::vector<History::Point> points(in.bytes_left() / sizeof(History::Point));
    for (History::Point& point : points) point = in.get<History::Point>();
    preview.history = History(std::move(points));
    return preview;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace fanfold::detail

#include "table/item_splitter.hpp"

#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

/// Far above what a command line holds. It bounds the memory that a stream with no delimiter takes.
constexpr std::size_t max_item_size = 16U << 20U;

}  // namespace

ItemSplitter::ItemSplitter(std::string name, Delimiter delimiter, const std::string& encoding)
    : name_(std::move(name)), delimiter_(delimiter) {
  if (delimiter == Delimiter::newline || !encoding.empty()) decoder_.emplace(encoding);
}

void ItemSplitter::feed(std::string_view piece) {
  if (item_start_ > text_.size() / 2) {
    text_.erase(0, item_start_);
    searched_ -= item_start_;
    item_start_ = 0;
  }
  if (decoder_) return decoder_->feed(piece, false, text_);
  text_ += piece;
}

void ItemSplitter::finish() {
  if (decoder_) decoder_->feed({}, true, text_);
  finished_ = true;
  // A CR is a line end only where there is no LF at all, as Excel for Mac saves text.
  if (delimiter_ == Delimiter::newline && items_given_ == 0 && text_.find('\n') == std::string::npos &&
      !(decoder_ && decoder_->has_failed())) {
    std::replace(text_.begin(), text_.end(), '\r', '\n');
    searched_ = 0;
  }
}

std::optional<std::string_view> ItemSplitter::next() {
  searched_ = std::min(text_.find(static_cast<char>(delimiter_), searched_), text_.size());
  const bool terminated = searched_ < text_.size();
  std::string_view item = std::string_view(text_).substr(item_start_, searched_ - item_start_);
  if (item.size() > max_item_size) {
    refuse(name_, items_given_ + 1,
           "an item is longer than 16 MiB; check the delimiter (-0 splits at NUL), or pass a file's name");
  }
  if (!terminated && decoder_ && decoder_->has_failed()) refuse(name_, items_given_ + 1, decoder_->problem());
  if (!terminated && !finished_) return std::nullopt;
  if (delimiter_ == Delimiter::newline) item = checked_line(item);
  if (!terminated && item.empty()) return std::nullopt;
  if (terminated) ++searched_;
  item_start_ = searched_;
  ++items_given_;
  return item;
}

std::string_view ItemSplitter::checked_line(std::string_view line) const {
  if (line.find('\0') != std::string_view::npos) {
    refuse(
        name_, items_given_ + 1,
        "a NUL byte cannot be passed to a task; use -0 if NUL separates the items, or --encoding utf-16le if "
        "they are UTF-16");
  }
  consume(line, byte_order_mark);  // On any line, since `cat` joins files that each have one.
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace fanfold::detail

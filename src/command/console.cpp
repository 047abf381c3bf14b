#include "command/console.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

void write_tagged(Stream& stream, const Blob& content, const std::string& tag) {
  constexpr std::size_t most_buffered = 64U << 10U;
  std::string buffer;
  bool at_line_start = true;
  for_each_piece(content, [&](ByteView piece) {
    for (std::string_view rest = chars_of(piece); !rest.empty();) {
      const std::size_t newline = rest.find('\n');
      if (at_line_start) (buffer += tag) += '\t';
      at_line_start = newline != std::string_view::npos;
      const std::size_t size = at_line_start ? newline + 1 : rest.size();
      buffer += rest.substr(0, size);
      rest.remove_prefix(size);
      if (buffer.size() < most_buffered) continue;
      stream.write(buffer);
      buffer.clear();
    }
  });
  stream.write(buffer);
}

void write_blob(Stream& stream, const Blob& content, const std::optional<std::string>& tag) {
  if (tag) return write_tagged(stream, content, *tag);
  for_each_piece(content, [&stream](ByteView piece) { stream.write(chars_of(piece)); });
}

}  // namespace

Console::Console(ProgressBar::Show show)
    : bar_(show), output_(STDOUT_FILENO, "standard output"), errors_(STDERR_FILENO, "standard error") {}

void Console::print(const Printed& printed) {
  if (printed.output.empty() && printed.errors.empty()) return;
  const auto lock = bar_.make_way();
  write_blob(output_, printed.output, printed.tag);
  write_blob(errors_, printed.errors, printed.tag);
}

void Console::print(std::string_view content) {
  const auto lock = bar_.make_way();
  output_.write(content);
}

void Console::say(std::string_view message) {
  const auto lock = bar_.make_way();
  errors_.write(text("fanfold: {}\n", message));
}

}  // namespace fanfold::detail

#include "table/number_table.hpp"

#include "base/text.hpp"
#include "table/charset.hpp"
#include "table/number_text.hpp"
#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

constexpr bool is_blank(char character) { return character == ' ' || character == '\t' || character == '\f'; }
constexpr bool is_mark(char character) { return character == ',' || character == ';'; }
constexpr bool ends_line(char character) { return character == '\n' || character == '\r'; }
constexpr bool ends_word(char character) {
  return is_blank(character) || is_mark(character) || ends_line(character) || character == '#';
}

[[noreturn]] void refuse_line(std::size_t line, std::string_view problem) {
  throw InvalidInput(fmt::format("line {} of the output: {}", line, problem));
}

std::vector<std::string> split_names(std::string_view line, std::string_view separators) {
  std::vector<std::string> names;
  while (!line.empty()) {
    const bool quoted = line[0] == '"';
    const std::size_t end =
        std::min(line.find_first_of(separators, quoted ? line.find('"', 1) : 0), line.size());
    std::string_view name = trimmed(line.substr(0, end));
    if (quoted && name.size() > 1 && name.back() == '"') name = name.substr(1, name.size() - 2);
    if (!name.empty()) names.emplace_back(name);
    line = trimmed(line.substr(std::min(end + 1, line.size())));
  }
  return names;
}

/// The names in `line`, if some way of separating them gives `width` of them and none is a number.
std::vector<std::string> names_in(std::string_view line, std::size_t width) {
  for (const std::string_view separators : {"\t", ";", ",", " \t"}) {
    if (width == 1 && separators.size() == 1) continue;  // Else any sentence would name a single column.
    std::vector<std::string> names = split_names(trimmed(line), separators);
    if (names.size() == width && std::none_of(names.begin(), names.end(), is_number)) return names;
  }
  return {};
}

/// Whether text that starts with '#' is a cell that holds no number, where it could pass for a comment: a
/// spreadsheet's #N/A, #DIV/0! or ##### in any language, or the end of Windows' 1.#INF. `before` is the
/// character that precedes it.
bool is_error_value(std::string_view comment, char before) {
  const std::string_view word = comment.substr(0, comment.find_first_of(" \t,;\""));
  if (word.size() < 2) return false;
  if (is_mark(before) || before == '.' || before == '"') return true;
  const bool has_lower_case = std::ranges::any_of(word, [](char each) { return each >= 'a' && each <= 'z'; });
  if (has_lower_case || is_digit(word[1]) || word[1] == '-' || word[1] == '+' || word[1] == '.') return false;
  if (word.size() > 2 && (word.ends_with('!') || word.ends_with('?'))) return true;
  if (word.starts_with("#N/") || word == "#NV") return true;
  // Any other such word is a cell if a row of numbers goes on behind it.
  std::string_view rest = comment.substr(word.size());
  return (consume(rest, ",") || consume(rest, ";")) &&
         is_number(trimmed(rest.substr(0, rest.find_first_of(",;"))));
}

/// As R, pandas, Python and SQL print a missing number.
bool is_missing_value(std::string_view word) {
  const std::string name = loose_name(word);
  return name == "na" || name == "n/a" || name == "<na>" || name == "none" || name == "null";
}

/// Numbers that stay integers until the first one that is not.
class Numbers {
 public:
  explicit Numbers(bool exact) : exact_(exact) {}

  bool add(std::string_view word) {
    if (word.size() > 2 && word.front() == '"' && word.back() == '"') word = word.substr(1, word.size() - 2);
    if (const auto integer = exact_ ? parse_integer(word) : std::nullopt) {
      integers_.push_back(*integer);
      return true;
    }
    const std::optional<double> number = parse_float(word);
    if (!number) return false;
    if (std::exchange(exact_, false)) {
      for (const std::int64_t integer : std::exchange(integers_, {}))
        floats_.push_back(static_cast<double>(integer));
    }
    floats_.push_back(*number);
    return true;
  }

  std::size_t size() const { return exact_ ? integers_.size() : floats_.size(); }
  Value first() const { return exact_ ? Value(integers_[0]) : Value(floats_[0]); }
  Array array(std::vector<std::size_t> shape) const {
    return exact_ ? Array::of<std::int64_t>(integers_, std::move(shape))
                  : Array::of<double>(floats_, std::move(shape));
  }

 private:
  bool exact_;
  std::vector<std::int64_t> integers_;
  std::vector<double> floats_;
};

/// Walks through a task's output, one row of numbers at a time.
class OutputReader {
 public:
  OutputReader(std::string_view output, bool exact) : rest_(output), numbers_(exact) {
    if (!marked_encoding(output).empty()) {
      decoded_ = decode_text_file(std::string(output), "the output");
      rest_ = decoded_;
    }
  }

  /// How many numbers the next row has; 0 at the end.
  std::size_t read_row() {
    while (!rest_.empty()) {
      ++line_;
      const std::size_t count = read_line();
      if (!consume(rest_, "\r\n") && !rest_.empty()) rest_.remove_prefix(1);
      if (count > 0) return count;
    }
    if (numbers_.size() == 0 && !header_.empty()) refuse_word(header_line_, header_);
    return 0;
  }

  /// From the header, or else from the last comment above the numbers, as NumPy and gnuplot write it.
  std::vector<std::string> column_names(std::size_t width) const {
    if (header_.empty()) {
      std::vector<std::string> names = names_in(comment_, width);
      if (is_setting_comment(names)) names.clear();
      return names;
    }
    if (ends_in_mark_ && split_names(header_, ",;").size() == width + 1) refuse_empty(width + 1);
    std::vector<std::string> names = names_in(header_, width);
    if (names.empty()) {
      refuse_line(header_line_, fmt::format("{} is neither numbers nor a header for {}; {}", excerpt(header_),
                                            counted(width, "column"), advice));
    }
    return names;
  }

  std::size_t line() const { return line_; }
  const Numbers& numbers() const { return numbers_; }

 private:
  static constexpr std::string_view advice = "print other text to stderr, or start it with #";

  [[noreturn]] static void refuse_word(std::size_t line, std::string_view word) {
    if (word.starts_with("***")) {
      refuse_line(line, fmt::format("{} is a number too wide for its Fortran format; widen the format",
                                    excerpt(word)));
    }
    refuse_line(line, fmt::format("{} is not a number; {}", excerpt(word), advice));
  }

  template <class Stops>
  std::string_view take_until(Stops stops) {
    const std::string_view taken(rest_.begin(), std::find_if(rest_.begin(), rest_.end(), stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_blanks() {
    take_until([](char character) { return !is_blank(character); });
  }
  bool at_content() const { return !rest_.empty() && !ends_line(rest_[0]) && rest_[0] != '#'; }

  std::size_t read_line() {
    const std::string_view start = rest_;
    skip_blanks();
    const std::size_t count = at_content() ? read_words() : 0;
    const std::string_view before = start.substr(0, start.size() - rest_.size());
    const std::string_view comment = take_until(ends_line);
    if (is_error_value(comment, before.empty() ? ' ' : before.back())) {
      refuse_line(line_, fmt::format("{} is not a number; print nan for a missing number, and start a "
                                     "comment with '# '",
                                     excerpt(comment.substr(0, comment.find_first_of(" \t,;\"")))));
    }
    if (numbers_.size() == 0 && !comment.empty()) comment_ = comment.substr(1);
    return count;
  }

  std::size_t read_words() {
    const std::string_view start = rest_;
    bool has_tight_comma = false;
    bool has_other_separator = false;
    for (std::size_t count = 1;; ++count) {
      const std::string_view word = take_until([](char character) { return ends_word(character); });
      if (word.empty()) refuse_empty(count);
      if (!numbers_.add(word)) return take_header(start, word);
      const bool is_tight = rest_.size() > 1 && rest_[0] == ',' && is_digit(rest_[1]);
      skip_blanks();
      const bool is_comma = consume(rest_, ",");
      ends_in_mark_ = is_comma || consume(rest_, ";");
      skip_blanks();
      if (!at_content()) {
        if (has_tight_comma && has_other_separator)
          refuse_commas(start.substr(0, start.size() - rest_.size()));
        return count;
      }
      has_tight_comma |= is_tight;
      has_other_separator |= !is_comma;
    }
  }

  std::size_t take_header(std::string_view start, std::string_view word) {
    if (numbers_.size() > 0 || word.starts_with("***")) refuse_word(line_, word);
    rest_ = start;
    const std::string_view row =
        take_until([](char character) { return ends_line(character) || character == '#'; });
    const std::vector<std::string> words = split_names(row, " \t,;");
    if (std::any_of(words.begin(), words.end(), is_number)) refuse_word(line_, word);
    if (!header_.empty()) refuse_word(header_line_, header_);
    if (std::ranges::all_of(words, is_missing_value))
      refuse_line(line_, fmt::format("{} is not a number; print nan for a missing number", excerpt(word)));
    header_ = row;
    header_line_ = line_;
    return 0;
  }

  [[noreturn]] void refuse_empty(std::size_t field) const {
    refuse_line(line_, fmt::format("field {} is empty; print nan for a missing number", field));
  }

  [[noreturn]] void refuse_commas(std::string_view row) const {
    refuse_line(line_,
                fmt::format("the commas in {} could be decimal commas or separators; print decimal points "
                            "and one kind of separator",
                            excerpt(row)));
  }

  std::string decoded_;
  std::string_view rest_;
  std::size_t line_ = 0;
  Numbers numbers_;
  std::string_view header_;
  std::size_t header_line_ = 0;
  std::string_view comment_;
  bool ends_in_mark_ = false;
};

}  // namespace

bool is_setting_comment(std::span<const std::string> words) {
  return std::ranges::any_of(words, [](std::string_view word) {
    const std::size_t equals = word.find('=');
    return word.ends_with(':') || (equals != npos && word.find_first_of("([") > equals);
  });
}

NumberTable read_number_table(std::string_view output) {
  OutputReader reader(output, true);
  const std::size_t width = reader.read_row();
  if (width == 0) throw InvalidInput("the output holds no numbers; print the task's result to stdout");
  const std::size_t first_line = reader.line();
  std::vector<std::string> columns = reader.column_names(width);
  while (const std::size_t count = reader.read_row()) {
    if (count == width) continue;
    refuse_line(reader.line(), fmt::format("the row has {}, but line {} has {}; print as many in every row",
                                           counted(count, "number"), first_line, width));
  }
  const Numbers& numbers = reader.numbers();
  const std::size_t height = numbers.size() / width;
  if (numbers.size() == 1) return {std::move(columns), numbers.first()};
  if (height == 1 || width == 1) return {std::move(columns), numbers.array({numbers.size()})};
  return {std::move(columns), numbers.array({height, width})};
}

Array read_samples(std::string_view output) {
  OutputReader reader(output, false);
  std::size_t count = 0;
  while (const std::size_t more = reader.read_row()) count += more;
  return reader.numbers().array({count});
}

}  // namespace fanfold::detail

// Commands are scanned and filled in, and never run.
#include "command/column_splitter.hpp"
#include "command/command_template.hpp"
#include "command/expansion.hpp"
#include "command/interpreters.hpp"
#include "command/shell.hpp"
#include "fuzz/targets.hpp"

namespace fanfold::detail::fuzz {
namespace {

void look_for_code(const std::vector<std::string>& typed_words) {
  std::vector<Argument> arguments;
  for (const std::string& typed : typed_words) {
    for (const std::string& word : expand_word(typed, "/a folder")) arguments.push_back({word, typed});
  }
  code_given_to(arguments.front().text, std::span(arguments).subspan(1));
}

void require_one_word(const std::string& value) {
  const std::string line =
      accepted([&] { return CommandTemplate("x {}", {}, Dialect::bash).render({{value}}); });
  const std::optional<std::vector<std::string>> words = plain_words(line);
  require(words && *words == std::vector<std::string>{"x", value}, "a value comes back as one word");
}

}  // namespace

// A command, and after a NUL a task's value.
void command_template(std::string_view input) {
  static const std::vector<std::string> columns{"omega", "file"};
  const std::string_view command = take_until(input, '\0');
  const std::string value(take_until(input, '\0'));
  require_one_word(value);
  static const ColumnSplitter splitter(R"(\t|[,;])");
  const auto is_separator = [](char each) { return each == '\t' || each == ',' || each == ';'; };
  require(std::ssize(splitter.split(value)) == 1 + std::ranges::count_if(value, is_separator),
          "each separator starts a column");
  doubtful_braces(command, columns);
  plain_words(command);
  for (const Dialect dialect : {Dialect::bash, Dialect::posix}) {
    const CommandTemplate scanned(command, columns, dialect);
    for (const std::vector<std::string>& words : scanned.commands()) look_for_code(words);
    const std::string line = scanned.render({{value, "7"}, 6, 1, 99});
    require(line.find('\0') == std::string::npos, "a line has no NUL");
  }
}

}  // namespace fanfold::detail::fuzz

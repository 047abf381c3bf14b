#include "command/shell/word_finder.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/settings.hpp"
#include "command/shell/words.hpp"

namespace fanfold::detail {
namespace {

/// Given the quote that is open before `character`, returns the quote that is open after it. Zero means no
/// quote.
char quote_after(char quote, char character) {
  if (quote == 0) return is_one_of(character, "'\"") ? character : '\0';
  return character == quote ? '\0' : quote;
}

std::size_t word_size(std::string_view rest) {
  std::size_t size = 0;
  for (char quote = 0; size < rest.size();) {
    const std::string_view here = rest.substr(size);
    if (here.starts_with("$(pwd)") || here.starts_with("`pwd`")) {
      size += here.front() == '$' ? 6 : 5;
    } else if (here.front() == '\\' && quote != '\'') {
      size += 2;
    } else if (quote == 0 && is_one_of(here.front(), " \t\n;&|()<>`")) {
      break;
    } else {
      quote = quote_after(quote, here.front());
      ++size;
    }
  }
  return std::min(size, rest.size());
}

class Expander {
 public:
  Expander(std::string_view typed, const std::string& directory) : rest_(typed), directory_(directory) {}

  std::vector<std::string> words() && {
    if ((rest_ == "~" || rest_.starts_with("~/")) && take("~")) words_.back() = setting("HOME").value_or("~");
    while (!rest_.empty()) {
      if (!step()) return {""};
    }
    return std::move(words_);
  }

 private:
  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  /// Returns false at a construct whose expansion cannot be known before the task runs.
  bool step() {
    const char next = rest_.front();
    if (quote_ != '\'' && is_one_of(next, "$`")) return substitute();
    rest_.remove_prefix(1);
    if (quote_ == 0 ? is_one_of(next, "'\"") : next == quote_) {
      quote_ = quote_ == 0 ? next : '\0';
    } else if (next == '\\' && !rest_.empty() &&
               (quote_ == 0 || (quote_ == '"' && is_one_of(rest_.front(), "$`\\\"")))) {
      words_.back() += rest_.front();
      rest_.remove_prefix(1);
    } else {
      words_.back() += next;
      return quote_ != 0 || !is_one_of(next, "*?[{(");
    }
    return true;
  }

  bool substitute() {
    const std::optional<std::string> value = take("$(pwd)") || take("`pwd`") ? directory_ : take_variable();
    if (!value) return false;
    for (const char character : *value) {
      if (quote_ != 0 || !is_one_of(character, " \t\n")) {
        words_.back() += character;
      } else if (!words_.back().empty()) {
        words_.emplace_back();
      }
    }
    return true;
  }

  std::optional<std::string> take_variable() {
    const bool has_braces = take("${");
    if (!has_braces && !take("$")) return std::nullopt;
    const std::string name(rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), is_name_character));
    rest_.remove_prefix(name.size());
    if (name.empty() || (has_braces && !take("}"))) return std::nullopt;
    return name == "PWD" ? directory_ : setting(name.c_str());
  }

  std::string_view rest_;
  const std::string& directory_;
  char quote_ = 0;
  std::vector<std::string> words_{1};
};

}  // namespace

std::vector<FoundWord> find_words(std::string_view code) {
  using Role = FoundWord::Role;
  std::vector<FoundWord> words;
  Role next = Role::program;
  while (!code.empty()) {
    std::size_t size = 1;
    if (code.front() == '#') {
      size = std::min(code.find('\n'), code.size());
    } else if (code.starts_with("\\\n")) {
      size = 2;
    } else if (is_one_of(code.front(), "<>")) {
      next = code.front() == '>' ? Role::redirected_output : Role::argument;
      if (code.size() > 1 && is_one_of(code[1], "&|")) size = 2;
    } else if (const std::size_t found = word_size(code); found > 0) {
      size = found;
      words.push_back({std::string(code.substr(0, size)), next});
      if (next != Role::program || !is_assignment(words.back().typed)) next = Role::argument;
    } else if (!is_one_of(code.front(), " \t")) {
      next = Role::program;
    }
    code.remove_prefix(size);
  }
  return words;
}

std::string unquoted(std::string_view typed) {
  std::string content;
  char quote = 0;
  for (std::size_t at = 0; at < typed.size(); ++at) {
    if (typed[at] == '\\' && quote != '\'' && at + 1 < typed.size()) {
      content += typed[++at];
    } else if (const char after = quote_after(quote, typed[at]); after == std::exchange(quote, after)) {
      content += typed[at];
    }
  }
  return content;
}

std::set<std::string> find_variables(std::string_view code) {
  std::set<std::string> names;
  // How many parentheses are open, from the start of `((`.
  int arithmetic_depth = 0;
  for (std::size_t at = 0; at < code.size();) {
    const std::string_view before = code.substr(0, at);
    const std::string_view rest = code.substr(at);
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, is_name_character));
    if (rest.starts_with("((") || (arithmetic_depth > 0 && rest.front() == '(')) ++arithmetic_depth;
    if (arithmetic_depth > 0 && rest.front() == ')') --arithmetic_depth;
    const bool is_expanded =
        before.ends_with('$') || before.ends_with("${") || before.ends_with("${#") || before.ends_with("${!");
    if (!name.empty() && (is_expanded || arithmetic_depth > 0)) names.insert(name);
    at += std::max<std::size_t>(name.size(), 1);
  }
  return names;
}

std::vector<std::string> expand_word(std::string_view typed, const std::string& directory) {
  return Expander(typed, directory).words();
}

}  // namespace fanfold::detail

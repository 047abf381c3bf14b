#include "command/shell/expansion.hpp"

#include <algorithm>
#include <optional>

#include "base/settings.hpp"
#include "command/shell/words.hpp"

namespace fanfold::detail {
namespace {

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

  /// False at something whose meaning is not yet known.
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

std::vector<std::string> expand_word(std::string_view typed, const std::string& directory) {
  return Expander(typed, directory).words();
}

}  // namespace fanfold::detail

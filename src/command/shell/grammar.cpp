#include "command/shell/grammar.hpp"

#include <algorithm>
#include <utility>

#include "command/shell/words.hpp"

namespace fanfold::detail {

void Grammar::word(std::string_view typed, std::vector<std::size_t> substitutions) {
  if (const auto accepts = std::exchange(redirecting_, std::nullopt))
    return restrict(substitutions, *accepts);
  if (in_test_) {
    test_word(typed, std::move(substitutions));
  } else if (command_) {
    std::vector<std::string>& words = script_.commands[*command_];
    if (words.front() == "let") restrict(substitutions, Substitution::Accepts::numbers);
    if (words.front() == "case") always_quote(substitutions);  // a value could be `esac`
    words.emplace_back(typed);
    if (words.front() == "function") separator();
  } else {
    first_word(typed);
  }
}

void Grammar::first_word(std::string_view typed) {
  if (is_assignment(typed) || is_listed(typed, "! { if then elif else while until do time")) return;
  if (typed == "case") open_ += 'c';
  if (typed == "esac" && open_.ends_with('c')) open_.pop_back();
  in_test_ = typed == "[[";
  command_ = script_.commands.size();
  script_.commands.push_back({std::string(typed)});
}

void Grammar::test_word(std::string_view typed, std::vector<std::size_t> substitutions) {
  always_quote(substitutions);  // a value such as -n would be an operator
  restrict(substitutions, std::exchange(operand_, Substitution::Accepts::anything));
  if (typed == "-v") operand_ = Substitution::Accepts::plain_words;  // it evaluates subscripts
  if (is_listed(typed, "-eq -ne -lt -le -gt -ge")) {
    operand_ = Substitution::Accepts::numbers;
    restrict(previous_substitutions_, operand_);
  }
  in_test_ = typed != "]]";
  previous_substitutions_ = std::move(substitutions);
}

void Grammar::separator() {
  command_.reset();
  redirecting_.reset();
}

void Grammar::redirection(std::string_view typed) {
  // Bash expands the word after >& twice.
  redirecting_ = typed == ">&" ? Substitution::Accepts::plain_words : Substitution::Accepts::anything;
}

void Grammar::open_parenthesis() {
  open_ += '(';
  separator();
}

bool Grammar::close_parenthesis() {
  separator();
  if (open_.empty()) return false;
  if (open_.back() == '(') open_.pop_back();
  return true;
}

void Grammar::always_quote(const std::vector<std::size_t>& substitutions) {
  for (const std::size_t piece : substitutions) {
    if (auto& substitution = script_.pieces[piece].substitution) substitution->needs_quotes = true;
  }
}

void Grammar::restrict(const std::vector<std::size_t>& substitutions, Substitution::Accepts accepts) {
  for (const std::size_t piece : substitutions) {
    if (auto& substitution = script_.pieces[piece].substitution)
      substitution->accepts = std::max(substitution->accepts, accepts);
  }
}

}  // namespace fanfold::detail

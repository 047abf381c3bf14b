#include "command/grammar.hpp"

#include <algorithm>
#include <utility>

#include "command/words.hpp"

namespace fanfold::detail {

void Grammar::word(std::string_view typed, std::vector<std::size_t> holes) {
  if (const auto accepts = std::exchange(redirecting_, std::nullopt)) return restrict(holes, *accepts);
  if (in_test_) {
    test_word(typed, std::move(holes));
  } else if (command_) {
    std::vector<std::string>& words = script_.commands[*command_];
    if (words.front() == "let") restrict(holes, Hole::Accepts::numbers);
    if (words.front() == "case") always_quote(holes);  // a value could be `esac`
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

void Grammar::test_word(std::string_view typed, std::vector<std::size_t> holes) {
  always_quote(holes);  // a value such as -n would be an operator
  restrict(holes, std::exchange(operand_, Hole::Accepts::anything));
  if (typed == "-v") operand_ = Hole::Accepts::plain_words;  // it evaluates subscripts
  if (is_listed(typed, "-eq -ne -lt -le -gt -ge")) {
    operand_ = Hole::Accepts::numbers;
    restrict(previous_holes_, operand_);
  }
  in_test_ = typed != "]]";
  previous_holes_ = std::move(holes);
}

void Grammar::separator() {
  command_.reset();
  redirecting_.reset();
}

void Grammar::redirection(std::string_view typed) {
  // Bash expands the word after >& twice.
  redirecting_ = typed == ">&" ? Hole::Accepts::plain_words : Hole::Accepts::anything;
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

void Grammar::always_quote(const std::vector<std::size_t>& holes) {
  for (const std::size_t piece : holes) {
    if (auto& hole = script_.pieces[piece].hole) hole->needs_quotes = true;
  }
}

void Grammar::restrict(const std::vector<std::size_t>& holes, Hole::Accepts accepts) {
  for (const std::size_t piece : holes) {
    if (auto& hole = script_.pieces[piece].hole) hole->accepts = std::max(hole->accepts, accepts);
  }
}

}  // namespace fanfold::detail

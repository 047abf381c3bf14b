// Task files, streams of items, and the numbers that tasks print.
#include <cmath>
#include <set>

#include "fuzz/targets.hpp"
#include "table/charset.hpp"
#include "table/item_splitter.hpp"
#include "table/number_table.hpp"
#include "table/task_file.hpp"
#include "table/writers.hpp"

namespace fanfold::detail::fuzz {
namespace {

bool is_clean_utf8(std::string_view content) {
  while (const std::size_t length = content.starts_with('\0') ? 0 : utf8_length(content))
    content.remove_prefix(length);
  return content.empty();
}

std::vector<std::string_view> cells_of(const TaskTable& table) {
  std::vector<std::string_view> cells;
  for (std::size_t row = 0; row < table.row_count(); ++row) {
    for (std::size_t column = 0; column < table.width(); ++column) cells.push_back(table.at(row, column));
  }
  return cells;
}

std::string as_json_lists(const TaskTable& table) {
  List rows;
  for (std::size_t row = 0; row < table.row_count(); ++row) {
    List values;
    for (std::size_t column = 0; column < table.width(); ++column)
      values.items.emplace_back(std::string(table.at(row, column)));
    rows.items.emplace_back(std::move(values));
  }
  return json_text(rows);
}

void read_tasks(std::string_view input, const std::string& name) {
  static const std::vector<std::string> mentioned{"omega", "seed", "Time Step"};
  TaskTable table;
  try {
    table = parse_task_file(std::string(input), name, mentioned);
  } catch (const InvalidInput& error) {
    require(std::string_view(error.what()).starts_with(name + ":"), "a refusal names its file");
    throw;
  }
  const std::vector<std::string>& columns = table.columns();
  require(std::set(columns.begin(), columns.end()).size() == columns.size(), "columns have distinct names");
  require(std::ranges::all_of(columns, is_clean_utf8), "names are UTF-8 with no NUL");
  require(std::ranges::all_of(cells_of(table), is_clean_utf8), "values are UTF-8 with no NUL");
  const TaskTable again = accepted([&] { return parse_task_file(as_json_lists(table), "again.json"); });
  require(cells_of(again) == cells_of(table), "values come back from JSON");
}

struct Splitting {
  std::vector<std::string> items;
  std::string refusal;

  bool operator==(const Splitting&) const = default;
};

Splitting split_in_pieces(std::string_view stream, std::size_t piece, ItemSplitter::Delimiter delimiter) {
  Splitting splitting;
  ItemSplitter splitter("items", delimiter);
  try {
    for (bool has_ended = false; !has_ended; stream.remove_prefix(std::min(piece, stream.size()))) {
      has_ended = stream.empty();
      has_ended ? splitter.finish() : splitter.feed(stream.substr(0, piece));
      while (const auto item = splitter.next()) splitting.items.emplace_back(*item);
    }
  } catch (const InvalidInput& error) {
    splitting.refusal = error.what();
  }
  return splitting;
}

std::vector<double> numbers_in(const Value& value) {
  if (const auto* array = value.get_if<Array>()) return array->to_vector<double>();
  const auto* integer = value.get_if<std::int64_t>();
  return {integer != nullptr ? static_cast<double>(*integer) : value.get<double>()};
}

bool are_same_numbers(const std::vector<double>& some, const std::vector<double>& others) {
  return std::ranges::equal(some, others, [](double one, double other) {
    return one == other || (std::isnan(one) && std::isnan(other));
  });
}

}  // namespace

// In these two, the length picks the extension, so that seeds are plain files.
void csv_tasks(std::string_view input) { read_tasks(input, input.size() % 2 == 0 ? "t.csv" : "t.tsv"); }
void json_tasks(std::string_view input) { read_tasks(input, input.size() % 2 == 0 ? "t.json" : "t.jsonl"); }

void items(std::string_view input) {
  for (const auto delimiter : {ItemSplitter::Delimiter::nul, ItemSplitter::Delimiter::newline}) {
    const Splitting whole = split_in_pieces(input, input.size(), delimiter);
    require(split_in_pieces(input, 1 + input.size() % 7, delimiter) == whole, "pieces do not change items");
    if (!whole.refusal.empty()) throw InvalidInput(whole.refusal);
    for (const std::string& item : whole.items)
      require(item.find('\0') == std::string::npos, "no item has a NUL");
  }
}

void charsets(std::string_view input) {
  const std::string decoded = decode_text_file(std::string(input), "text");
  require(is_clean_utf8(decoded), "text is UTF-8 with no NUL");
  require(decoded.find('\r') == std::string::npos, "lines end in LF");
  require(decoded.size() <= 3 * input.size(), "decoding at most triples a file");
}

void number_table(std::string_view input) {
  const std::vector<double> samples = read_samples(input).to_vector<double>();
  require(are_same_numbers(numbers_in(read_number_table(input).value), samples),
          "a table and a histogram read the same numbers");
  std::string printed;
  for (const double sample : samples) printed += float_text(sample) + "\n";
  require(are_same_numbers(accepted([&] { return read_samples(printed); }).to_vector<double>(), samples),
          "numbers come back");
}

}  // namespace fanfold::detail::fuzz

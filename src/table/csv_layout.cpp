#include "table/csv_layout.hpp"

#include <optional>
#include <set>

#include "base/text.hpp"
#include "table/number_text.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t sampled_rows = 100;

/// The command may say `{seed}` with no such column, so that word alone is weak evidence of a header.
constexpr std::string_view built_in_name = "seed";

using LooseNames = std::set<std::string, std::less<>>;

bool holds_number(const CsvRecord& record) {
  return std::any_of(record.fields.begin(), record.fields.end(),
                     [](const Field& field) { return is_number(field.raw); });
}

std::string column_name(const CsvRecord& header, std::size_t column) {
  const std::string value = header.fields[column].value();
  std::string_view name = value;
  // NumPy's savetxt and many scientific formats write the header as a comment.
  if (column == 0 && header.starts_with_hash() && name.size() > 1) name.remove_prefix(1);
  return std::string(trimmed(name));
}

/// The first rows of a file, as one separator cuts them, and the header among them.
class LayoutCandidate {
 public:
  LayoutCandidate(std::string_view content, char separator, std::size_t first_line, const LooseNames& wanted)
      : separator_(separator) {
    RecordReader reader(content, separator);
    for (CsvRecord record; rows_.size() < sampled_rows && reader.read(record);) {
      if (record.line >= first_line) rows_.push_back(record);
    }
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const std::size_t count = count_wanted(row, wanted);
      if (count > wanted_count_ || (count > 0 && count == wanted_count_ && is_title_above(row))) {
        wanted_count_ = count;
        header_ = row;
      }
    }
    if (wanted_count_ == 0) header_ = first_row_below_titles();
  }

  bool empty() const { return rows_.empty(); }
  const CsvRecord& header() const { return rows_[header_]; }
  bool is_confirmed() const { return wanted_count_ > 0; }

  /// The right separator finds the most wanted names, and then the most rows that fit the header.
  std::pair<std::size_t, std::size_t> score() const {
    if (empty() || header().fields.size() < 2) return {wanted_count_, 0};
    const auto fits = [&](const CsvRecord& row) {
      return row.fault.empty() && row.fields.size() >= header().extent() && row.extent() <= header().extent();
    };
    return {wanted_count_, std::count_if(below(header_).begin(), below(header_).end(), fits) + 1};
  }

  CsvLayout layout() const {
    CsvLayout layout{separator_, header()};
    for (std::size_t column = 0; column < header().fields.size(); ++column) {
      layout.names.push_back(column_name(header(), column));
    }
    const auto has_label = [](const CsvRecord& row) { return !row.fields[0].raw.empty(); };
    layout.has_row_labels =
        layout.names[0].empty() && std::any_of(below(header_).begin(), below(header_).end(), has_label);
    return layout;
  }

 private:
  std::span<const CsvRecord> below(std::size_t row) const { return std::span(rows_).subspan(row + 1); }

  std::size_t count_wanted(std::size_t row, const LooseNames& wanted) const {
    LooseNames found;
    const bool may_be_header = !below(row).empty() && !holds_number(rows_[row]);
    for (std::size_t column = 0; column < rows_[row].fields.size(); ++column) {
      std::string name = loose_name(column_name(rows_[row], column));
      if (wanted.contains(name) && (name != built_in_name || (may_be_header && heads_numbers(row, column)))) {
        found.insert(std::move(name));
      }
    }
    return found.size();
  }

  bool heads_numbers(std::size_t row, std::size_t column) const {
    const CsvRecord& next = rows_[row + 1];
    return column < next.fields.size() && is_number(next.fields[column].raw);
  }

  /// Whether `row` is the real header, and the header chosen so far is a title or a detail such as
  /// "omega,varied" above it.
  bool is_title_above(std::size_t row) const {
    return rows_[row].after_gap && rows_[row].filled_count() > header().extent() && !holds_number(rows_[row]);
  }

  /// Finds the header when the command names no column. Leading rows are skipped only if they are clearly set
  /// apart: as comments, by an empty row above a wider table, or as a single cell that a spreadsheet padded
  /// to the table's width.
  std::size_t first_row_below_titles() const {
    std::size_t start = 0;
    while (start + 1 < rows_.size() && rows_[start].starts_with_hash() && !is_commented_header(start))
      ++start;
    std::size_t widest = 0;
    bool all_padded = true;
    for (std::size_t row = start; row + 1 < rows_.size() && !is_number(rows_[row].fields[0].raw); ++row) {
      const CsvRecord& record = rows_[row];
      const bool is_set_apart = row > start && (record.after_gap || all_padded);
      if (is_set_apart && record.filled_count() > widest && !holds_number(record)) return row;
      widest = std::max(widest, record.extent());
      all_padded = all_padded && record.extent() == 1 && record.fields.size() > 1;
    }
    return start;
  }

  bool is_commented_header(std::size_t row) const {
    const CsvRecord& next = rows_[row + 1];
    if (rows_[row].fields[0].raw == "#" && rows_[row].extent() > 1) return true;  // The title of row numbers.
    return !next.starts_with_hash() && holds_number(next) && next.extent() == rows_[row].extent();
  }

  char separator_;
  std::vector<CsvRecord> rows_;
  std::size_t header_ = 0;
  std::size_t wanted_count_ = 0;
};

/// The separator that a first line such as `sep=;` gives.
std::optional<char> declared_separator(std::string_view content) {
  std::string_view line = content.substr(0, content.find('\n'));
  consume(line, "\"");
  if (!(consume(line, "sep=") || consume(line, "SEP=")) || line.empty()) return std::nullopt;
  const bool is_alone = line.find_first_not_of("\",; \t", 1) == std::string_view::npos;
  return is_alone && line[0] != '"' ? std::optional(line[0]) : std::nullopt;
}

LayoutCandidate best_candidate(std::string_view content, char usual_separator, const LooseNames& wanted) {
  if (const std::optional<char> separator = declared_separator(content))
    return {content, *separator, 2, wanted};
  std::optional<LayoutCandidate> best;
  // Commas come last and lose a tie, since names and numbers in the other files often hold them.
  for (const char separator : {'\t', ';', ','}) {
    LayoutCandidate candidate(content, separator, 1, wanted);
    const bool is_usual_column = separator == usual_separator && candidate.score().second == 0;
    if (!best || candidate.score() > best->score() ||
        (candidate.score() == best->score() && is_usual_column)) {
      best = std::move(candidate);
    }
  }
  return std::move(*best);
}

/// Catches a header that some other separator would cut into names that the command wants.
void check_separator(const CsvRecord& header, const std::string& name, const LooseNames& wanted) {
  if (header.extent() != 1) return;
  for (std::string_view rest = header.fields[0].raw; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(" |:,;\t"));
    if (word != built_in_name && wanted.contains(loose_name(word))) {
      refuse(name, header.line,
             fmt::format("{} is read as one column, so there is no column {}; separate columns with commas, "
                         "semicolons or tabs, or add a first line such as sep=|",
                         excerpt(header.fields[0].raw), excerpt(word)));
    }
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
}

void check_is_header(const CsvRecord& header, const std::string& name) {
  if (header.fields[0].raw.empty() && header.fields.size() > 1 && header.fields[1].raw == "0") {
    return;  // pandas numbers the columns that have no names.
  }
  for (const Field& field : header.fields) {
    std::string spelling(field.raw);
    std::replace(spelling.begin(), spelling.end(), ',', '.');
    if (!is_number(spelling) || !std::any_of(spelling.begin(), spelling.end(), is_digit)) continue;
    refuse(name, header.line,
           fmt::format(
               "{} looks like a value, not a column name; add a header line, or use -a FILE with --colsep",
               excerpt(field.raw)));
  }
}

void check_distinct(const CsvLayout& layout, const std::string& name) {
  LooseNames seen;
  for (const std::string& column : layout.names) {
    if (column.empty() || seen.insert(column).second) continue;
    refuse(name, layout.header.line, fmt::format("two columns are named {}; rename one", excerpt(column)));
  }
}

}  // namespace

CsvLayout find_layout(std::string_view content, const std::string& name, char usual_separator,
                      Names mentioned) {
  LooseNames wanted;
  for (const std::string& word : mentioned) {
    if (std::string loose = loose_name(word); !loose.empty() && !is_digits(loose))
      wanted.insert(std::move(loose));
  }
  const LayoutCandidate candidate = best_candidate(content, usual_separator, wanted);
  if (candidate.empty() || candidate.header().extent() == 0) {
    refuse(name, 1, "the file has no header; write a line of column names, then a line per task");
  }
  const CsvRecord& header = candidate.header();
  if (!header.fault.empty()) refuse(name, header.line, header.fault);
  if (!candidate.is_confirmed()) {
    check_separator(header, name, wanted);
    check_is_header(header, name);
  }
  CsvLayout layout = candidate.layout();
  check_distinct(layout, name);
  return layout;
}

}  // namespace fanfold::detail

#include "table/task_file.hpp"

#include <rapidcheck.h>

#include "repeated.hpp"
#include "table/helpers.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

using namespace std::string_literals;
using testing::StartsWith;
using Words = std::vector<std::string>;

/// "a|b / 1|2" for the columns a and b with one row.
std::string shown(const TaskTable& table) {
  std::string result;
  for (const std::string& name : table.columns())
    result += (&name == table.columns().data() ? "" : "|") + name;
  for (std::size_t row = 0; row < table.row_count(); ++row) {
    for (std::size_t column = 0; column < table.width(); ++column) {
      result.append(column == 0 ? " / " : "|").append(table.at(row, column));
    }
  }
  return result;
}

struct Case {
  std::string name;
  std::string content;
  /// The table as `shown` gives it, or the start of the message.
  std::string expected;
  Words mentioned;
};

void expect_tables(const std::vector<Case>& cases) {
  for (const Case& one : cases) {
    SCOPED_TRACE(one.content);
    EXPECT_NO_THROW(EXPECT_EQ(shown(parse_task_file(one.content, one.name, one.mentioned)), one.expected));
  }
}

void expect_refusals(const std::vector<Case>& cases) {
  for (const Case& one : cases) {
    EXPECT_THAT(refusal_of([&] { parse_task_file(one.content, one.name, one.mentioned); }),
                StartsWith(one.name + one.expected));
  }
}

TEST(TaskFile, T16SavedFormsGiveTheCleanResult) {
  const Words forms = {
      "id,x\né€,1.5\n007,-2\n",
      "\uFEFFid,x\r\né€,1.5\r\n007,-2",
      "id,x\ré€,1.5\r007,-2\r\x1A",
      wide_bytes(u"\uFEFFid\tx\r\né€\t1.5\r\n007\t-2\r\n"),
      wide_bytes(u"\uFEFFid,x\né€,1.5\n007,-2\n", true),
      wide_bytes(U"\uFEFFid,x\né€,1.5\n007,-2\n"),
      "id;x\né€;1,5\n007;-2\n",
      "\"id\";\"x\"\n\"é€\";\"1,5\"\n\"007\";\"-2\"\n",
      "sep=;\nid;x\né€;1,5\n007;-2\n",
      "sep=|\nid|x\né€|1.5\n007|-2\n",
      "Sweep of May\n\nid,x\né€,1.5\n007,-2\n",
      "Sweep, second try;\nid;x\né€;1,5\n007;-2\n",
      "\"Best\" runs\n\nid,x\né€,1.5\n007,-2\n",
      "# made by a script\n# id,x\né€,1.5\n# the odd one\n007,-2\n",
      "\nid,x\n\né€,1.5\n  \n,\n007,-2\n,\n\n",
      ",id,x,,\n,é€,1.5,,\n,007,-2\n",
      " id , x\u00A0\n \"é€\" , 1.5\n007,\t-2 \n",
      "```csv\nid,x\né€,1.5\n007,-2\n```\n",
      R"([{"id": "\u00e9€", "x": 1.5}, {"x": -2, "id": "007"}])",
      "[ // two runs\n{\"id\": \"é€\", /* ms */ \"x\": 1.5,},\n{\"id\": \"007\", \"x\": -2},\n]",
      "\uFEFF{\"id\": \"é€\", \"x\": 1.5}\r\n\r\n{\"id\": \"007\", \"x\": -2}",
  };
  for (const std::string& form : forms) {
    for (const Words& mentioned : {Words{}, Words{"x", "seed", "1", "print $1"}}) {
      expect_tables({{"tasks", form, "id|x / é€|1.5 / 007|-2", mentioned}});
    }
  }
}

TEST(TaskFile, ADeclaredEncodingIsReadUnlessAMarkDeclaresAnother) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"cp1250", "city\n\xA3\xF3\x64\x9F\n"},
      {"utf-16be", wide_bytes(u"city\nŁódź\n", true)},
      {"utf-16", wide_bytes(u"\uFEFFcity\nŁódź\n", true)},
      {"cp1250", "\uFEFFcity\nŁódź\n"}};
  for (const auto& [encoding, content] : files)
    EXPECT_EQ(shown(parse_task_file(content, "t.csv", {}, encoding)), "city / Łódź") << encoding;
}

TEST(TaskFile, MentionedNamesFindTheHeader) {
  expect_tables({
      {"t.csv", "Sweep\nx\n1\n", "x / 1", {"x"}},
      {"t.csv", "Author,Ada\nRows,1\na,b\n1,2\n", "a|b / 1|2", {"b"}},
      {"t.csv", "Inputs,,Other\na,b,c\n1,2,3\n", "a|b|c / 1|2|3", {"a"}},
      {"t.csv", "Omega\n\nomega,b\n1,2\n", "omega|b / 1|2", {"omega"}},
      {"t.csv", "Runs\nseed\n5\n", "seed / 5", {"seed"}},
      {"t.csv", "key,value\nseed,5\n7,8\n", "key|value / seed|5 / 7|8", {"seed", "7"}},
      {"t.csv", "name,2024\na,1\n", "name|2024 / a|1", {"name"}},
      {"t.CSV", "Time Step,N,n\n1,2,3\n", "time_step|N|n / 1|2|3", {"time_step", "n"}},
  });
}

TEST(TaskFile, ValuesStayTheUsersText) {
  expect_tables({
      {"t.csv", "a,b\n\"x,\"\"y\"\"\r\nz\",\" 1,5 \"\n5\" disk,\n", "a|b / x,\"y\"\nz| 1,5  / 5\" disk|"},
      {"t.csv", "a,b\n$(id),-n\n#ff0000,1e3\n", "a|b / $(id)|-n / #ff0000|1e3"},
      {"t.csv", "a\n1\n\"\"\nb;c\n", "a / 1 /  / b;c"},
      {"t.tsv", "a\n\"1,2\"\nx, y\n", "a / 1,2 / x, y"},
      {"t.csv", "t, s;m, kg\n1,5;-1.234,5e3\n", "t, s|m, kg / 1.5|-1234.5e3"},
      {"t.csv", "gpus;rate\n\"0,1\";0,5\n", "gpus|rate / 0,1|0.5"},
      {"t.csv", "gpus;rate\n0,1;0.5\n0,1,2;1\n", "gpus|rate / 0,1|0.5 / 0,1,2|1"},
      {"t.csv", "a;b\n1,125;0,125\n", "a|b / 1.125|0.125"},
      {"t.csv", "a;b\nx;1,125\ny;1,25\n", "a|b / x|1.125 / y|1.25"},
      {"t.csv", "a;b\n20\u00A0000;0,5\n1\u00A02;+1\n", "a|b / 20000|0.5 / 1\u00A02|+1"},
      {"t.csv", ",a\n0,x\n", "|a / 0|x"},
      {"t.csv", "a,b\nauto,none\n1,2\n", "a|b / auto|none / 1|2"},
      {"t.csv", "op,n\nmin,1\nmax,2\nsum,5\n", "op|n / min|1 / max|2 / sum|5"},
      {"t.csv", "a,b\n", "a|b"},
      {"t.json", "[1.10, -0, 1E999, 123456789012345678901234567890, NaN, true, null]",
       " / 1.10 / -0 / 1E999 / 123456789012345678901234567890 / NaN / true / "},
      {"t.json", R"([{"a": [1, {"b": "x\" y"}], "c": "\ud83d\ude00\n\\"}])",
       "a|c / [1,{\"b\":\"x\\\" y\"}]|😀\n\\"},
      {"t.json", "[[1, 2], [3, 4]]", " / 1|2 / 3|4"},
      {"t.json", "[1, 2]\n[3, 4]\n", " / 1|2 / 3|4"},
      {"t.jsonl", "[1, 2]\n", " / 1|2"},
      {"t.jsonl", "\"a\"\n2\n", " / a / 2"},
      {"t.json", "[]", ""},
  });
}

TEST(TaskFile, T16BadTablesAreRefusedWithLineAndCause) {
  expect_refusals({
      {"t.csv", " \n", ":1: the file is empty"},
      {"t.csv", ",,\n", ":1: the file has no header"},
      {"t.csv", "a,b\n\"1\n\",2\n3\n", ":4: the row has 1 field, but the header on line 1 has 2"},
      {"t.csv", "a;b\r\n1;2\r\n1;2;3\r\n", ":3: the row has 3 fields"},
      {"t.csv", "x\n1,5\n", ":2: the row has 2 fields", {"x"}},
      {"t.csv", "Sweep\na,b\n1,2\n", ":2: the row has 2 fields"},
      {"t.csv", "a,b\n1,\"2\n3,4\n", ":2: a quote opens here and never closes"},
      {"t.csv", "a,b\n\"1,2\n\"3\",4\n", ":2: text follows a closing quote"},
      {"t.csv", "a,b,a\n1,2,3\n", ":1: two columns are named 'a'"},
      {"t.csv", "a,,b\n1,2,3\n", ":2: '2' is in column 2, which has no name"},
      {"t.csv", "x,1.5\ny,2.5\n", ":1: '1.5' looks like a value"},
      {"t.csv", "a b\n1 2\n", ":1: 'a b' is read as one column", {"a"}},
      {"t.csv", "a,b\n1,2\n\uFEFFa,b\n3,4\n", ":3: the header is repeated"},
      {"t.csv", "a,b\n1,2\n#3,4\n", ":3: this row could be a task or a comment"},
      {"t.csv", "a,b\n,(ms)\nx,2\n", ":2: this row looks like units"},
      {"t.csv", "a,b\n-,-\n1,2\n", ":2: this row looks like units"},
      {"t.csv", "a,b\nx,1\ny,2\nTotal,3\n", ":4: this row looks like totals"},
      {"t.csv", "a;b\n1,5;2\n2;1.000\n", ":3: '1.000' has a point, but '1,5' on line 2"},
      {"t.csv", "a;n\nx;5\ny;20,000\n", ":3: '20,000' could be 20000 or 20.000"},
      {"t.csv", "a;n\n0,1,2;-1,500\n0,1;2\n", ":2: '-1,500' could be -1500 or -1.500"},
      {"t.tsv", "a\tb\nx\t1,234\n", ":2: '1,234' could be a list or a number"},
      {"t.csv", "Ab,AB\n1,2\n", ": {ab} could be the column 'Ab' or 'AB'", {"ab"}},
  });
}

TEST(TaskFile, BadJsonIsRefusedWithLineAndCause) {
  expect_refusals({
      {"t.jsonl", "{\"a\":1,\"b\":2}\n{\"a\":1}\n", ":2: this task lacks the key 'b'"},
      {"t.jsonl", "{\"a\":1}\n{\"a\":1,\"b\":2}\n", ":2: the first task lacks the key 'b'"},
      {"t.jsonl", R"({"a":1,"a":2})", ":1: the key 'a' is given twice"},
      {"t.jsonl", "1\n1,5\n", ":2: this line holds several values"},
      {"t.json", "[[1,2],\n[3]]", ":2: this task has 1 value, but the first has 2"},
      {"t.json", "[1,\n[2]]", ":2: this task is a list, but the first is a single value"},
      {"t.json", "[{}]", ":1: this task is empty"},
      {"t.json", "[{\"a\":1},\n{\"a\":2}\n", ":2: the file ends where JSON needs ',' or ']'"},
      {"t.json", "[{'a':1}]", ":1: JSON needs a key in double quotes"},
      {"t.json", "[1,,2]", ":1: JSON needs a value"},
      {"t.json", "[1]\nx", ":2: text follows the list"},
      {"t.json", "[\n\"a]\n", ":2: a string opens here"},
      {"t.json", R"(["C:\data"])", R"(:1: '"C:\data"' has a backslash)"},
      {"t.json", R"(["\u0000"])", ":1: a \\u escape gives NUL"},
      {"t.json", R"(["\ud83d"])", ":1: a \\u escape gives NUL or no whole character"},
      {"t.json", R"({"tasks": [1, 2]})", ":1: the file is one object, whose 'tasks'"},
      {"t.json", std::string(100000, '['), ":1: a value is nested more than 64 deep"},
  });
}

TEST(TaskFile, OtherFormatsAndEncodingsAreNamed) {
  expect_refusals({
      {"t.csv", "PK\x03\x04\0"s, ":1: this is a workbook"},
      {"t.yaml", "- a: x\n", ":1: tasks are read from CSV"},
      {"t.csv", "a,b\n1,2\0\n"s, ":2: a NUL byte"},
      {"t.csv", wide_bytes(u"\uFEFFa\nb") + "c", ":2: this line is not valid UTF-16LE"},
      {"t.csv", "a\né\n\xE9\n", ":3: this line is not valid UTF-8"},
      {"t.csv", "a\n\xCC\xE8\xE1\xE0\n", ":2: this line is not valid UTF-8"},
      {"t.csv", "a\r\xF8\x88\x80\x80\x80\r", ":2: this line is not valid UTF-8"},
      {"t.csv", wide_bytes(u"a\nb\n"), ":1: a NUL byte"},
  });
  EXPECT_THAT(refusal_of([] { read_task_file("/no/such.csv"); }), StartsWith("cannot read /no/such.csv"));
}

TEST(TaskFile, ReadsBackWhatAnOutputTableWrites) {
  EXPECT_TRUE(rc::check([] {
    const auto cell = rc::gen::container<std::string>(rc::gen::elementOf("xy \t\n\",;'"s));
    OutputTable table;
    std::string expected = "a|b";
    table.add_text("a");
    table.add_text("b");
    table.end_row();
    for (const std::string& value : *rc::gen::container<Words>(cell)) {
      table.add_text(value);
      table.add_integer(1);
      table.end_row();
      expected += " / " + value + "|1";
    }
    RC_ASSERT(shown(parse_task_file(table.csv(), "t.csv")) == expected);
  }));
}

TEST(TaskFile, AnyContentIsReadOrRefusedWithItsFileAndLine) {
  const Words tokens = {"a", "1", "1,5", ",", ";", "\t", "\n",  "\r", "\"",   "#",   " ",
                        "[", "]", "{",   "}", ":", "\\", "\\u", "/*", "\xE9", "sep="};
  EXPECT_TRUE(rc::check([&] {
    std::string content;
    for (const std::string& token : *rc::gen::container<Words>(rc::gen::elementOf(tokens))) {
      content += token;
      for (const std::string name : {"t.csv", "t.json", "t.jsonl"}) {
        const std::string message = refusal_of([&] { shown(parse_task_file(content, name)); });
        RC_ASSERT(message == "(accepted)" || message.starts_with(name + ":"));
      }
    }
  }));
}

TEST(TaskFile, TakesAHundredThousandColumnsAndNoMore) {
  const std::string zeros = repeated("0,", max_task_columns - 1) + "0";
  EXPECT_EQ(parse_task_file("[" + zeros + "]", "t.jsonl").width(), max_task_columns);
  EXPECT_THAT(refusal_of([&] { parse_task_file("\n[0," + zeros + "]", "t.jsonl"); }),
              StartsWith("t.jsonl:2: this task has more than 100,000 values"));
  const std::string padded = "sep=,\na\n1" + std::string(max_task_columns - 1, ',');
  EXPECT_EQ(shown(parse_task_file(padded, "t.csv")), "a / 1");
  EXPECT_THAT(refusal_of([&] { parse_task_file(padded + ",", "t.csv"); }),
              StartsWith("t.csv:3: this task has more than 100,000 values"));
}

// At this size, quadratic work would outlast the test's time limit under a sanitizer.
TEST(TaskFile, AWideHeaderTakesLinearTime) {
  const std::string content = "sep=,\n" + repeated("seed,", 40'000) + "\nx\n";
  EXPECT_THAT(refusal_of([&] { parse_task_file(content, "t.csv", Words{"seed"}); }),
              StartsWith("t.csv:2: two columns are named 'seed'"));
}

}  // namespace
}  // namespace fanfold::detail

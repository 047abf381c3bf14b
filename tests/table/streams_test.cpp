#include <rapidcheck.h>

#include <bit>
#include <cmath>

#include "base/text.hpp"
#include "table/helpers.hpp"
#include "table/item_splitter.hpp"
#include "table/number_table.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Words = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Delimiter = ItemSplitter::Delimiter;

Words items_of(std::string_view stream, std::size_t piece_size, Delimiter delimiter = Delimiter::newline,
               const std::string& encoding = {}) {
  ItemSplitter splitter("in", delimiter, encoding);
  Words items;
  for (std::size_t at = 0; at < stream.size(); at += piece_size) {
    splitter.feed(stream.substr(at, piece_size));
    while (const auto item = splitter.next()) items.emplace_back(*item);
  }
  splitter.finish();
  while (const auto item = splitter.next()) items.emplace_back(*item);
  return items;
}

TEST(ItemSplitter, T16SavedFormsGiveTheCleanItemsInPiecesOfAnySize) {
  for (const std::string& stream :
       {"a 😀\n\n b\n"s, "\uFEFFa 😀\r\n\r\n b"s, "a 😀\r\r b\r"s, wide_bytes(u"\uFEFFa 😀\r\n\r\n b\r\n"),
        wide_bytes(U"\uFEFFa 😀\n\n b"), wide_bytes(u"\uFEFFa 😀\n\n b\n", true),
        wide_bytes(U"\uFEFFa 😀\n\n b\n", true)}) {
    for (std::size_t size = 1; size <= stream.size(); ++size) {
      EXPECT_THAT(items_of(stream, size), ElementsAre("a 😀", "", " b")) << stream << size;
    }
  }
}

TEST(ItemSplitter, DecodesADeclaredEncodingInPiecesOfAnySize) {
  for (std::size_t size = 1; size < 12; ++size) {
    EXPECT_THAT(items_of(wide_bytes(u"a 😀\nb"), size, Delimiter::newline, "utf-16le"),
                ElementsAre("a 😀", "b"));
    EXPECT_THAT(items_of("\xA3\0\x9F"s, size, Delimiter::nul, "cp1250"), ElementsAre("Ł", "ź"));
    EXPECT_THAT(items_of("x\nab", size, Delimiter::newline, "cp1258"), ElementsAre("x", "ab"));
    EXPECT_THAT(refusal_of([&] { items_of("a\nb\n\x81\nc\n", size, Delimiter::newline, "cp1250"); }),
                StartsWith("in:3: this line is not valid cp1250"));
    EXPECT_THAT(refusal_of([&] { items_of(wide_bytes(u"a\nb\n"), size); }), HasSubstr("--encoding utf-16le"));
  }
}

TEST(ItemSplitter, KeepsOtherBytes) {
  EXPECT_THAT(items_of("caf\xE9\na\rb\n", 3), ElementsAre("caf\xE9", "a\rb"));
  EXPECT_THAT(items_of("a\0\0b\r\n\0c"s, 1, Delimiter::nul), ElementsAre("a", "", "b\r\n", "c"));
  EXPECT_THAT(items_of("", 1), ElementsAre());
}

TEST(ItemSplitter, GivesALineAsSoonAsItIsWhole) {
  ItemSplitter splitter("in");
  splitter.feed("a\n");
  EXPECT_EQ(splitter.next(), "a");
  splitter.feed("b");
  EXPECT_EQ(splitter.next(), std::nullopt);
}

TEST(ItemSplitter, RefusesWhatCannotBeAnArgument) {
  EXPECT_THAT(refusal_of([] { items_of("ab\ncd\0\n"s, 9); }), StartsWith("in:2: a NUL byte"));
  EXPECT_THAT(refusal_of([] { items_of("a\0b\0c\0"s, 9); }), HasSubstr("use -0"));
  EXPECT_THAT(refusal_of([] { items_of(std::string(17U << 20U, 'a'), 65536); }), HasSubstr("16 MiB"));
}

TEST(NumberTable, T16ReadsWhatProgramsPrint) {
  const Pairs cases = {
      {"42\n", "42"},
      {"9007199254740993 +1 -007", "[9007199254740993, 1, -7]"},
      {"1\n2.5\n", "[1.0, 2.5]"},
      {"9223372036854775808", "9.223372036854776e+18"},
      {"1.0D-3 1.0-100 2.5+100 1d2 .5 5.", "[0.001, 1e-100, 2.5e+100, 100.0, 0.5, 5.0]"},
      {"nan -nan(ind) +Infinity -INF", R"(["nan", "nan", "inf", "-inf"])"},
      {"1e999 -1e-999 5e-324", R"(["inf", -0.0, 5e-324])"},
      {"\uFEFF# run 1\r\n\r\n1,2, # first\r\n3 ;\t4\r\n", "[\n  [1, 2],\n  [3, 4]\n]"},
      {"\"t\",\"x\"\n\"1\",\"2\"\n", "[1, 2]"},
      {wide_bytes(u"\uFEFF1 2\r\n"), "[1, 2]"},
  };
  for (const auto& [output, json] : cases) EXPECT_EQ(json_text(read_number_table(output).value), json + "\n");
}

TEST(NumberTable, NamesColumns) {
  EXPECT_THAT(read_number_table("t  x\n1 2\n").columns, ElementsAre("t", "x"));
  EXPECT_THAT(read_number_table("time (s), \"a, b\"\n1, 2\n").columns, ElementsAre("time (s)", "a, b"));
  EXPECT_THAT(read_number_table("# a run\n# t x\n1 2\n# u v\n").columns, ElementsAre("t", "x"));
  EXPECT_THAT(read_number_table("# seed 5\n1 2\n").columns, ElementsAre());
}

TEST(NumberTable, ASettingInACommentNamesNoColumns) {
  EXPECT_THAT(read_number_table("# seed=5\n1\n").columns, ElementsAre());
  EXPECT_THAT(read_number_table("# host: node7\n1 2\n").columns, ElementsAre());
  EXPECT_THAT(read_number_table("# 1:t P(T=2)\n1 2\n").columns, ElementsAre("1:t", "P(T=2)"));
}

TEST(NumberTable, AnErrorValueIsNoComment) {
  for (const std::string row :
       {"#N/A,4", "1,#DIV/0!", "1\t#VALUE!", "#NAME? 2", "#NV;4", "1;#WERT!", "#ДЕЛ/0!", "#N/A", "#####,4",
        "1,####", "1 1.#INF", "-1.#IND00 2", "\"#N/A\",\"4\"", "#Н/Д;4"}) {
    for (const std::string& output : {row + "\n2,5\n", "t,x\n2,5\n" + row}) {
      EXPECT_THAT(refusal_of([&] { read_number_table(output); }), HasSubstr("is not a number")) << output;
      EXPECT_THAT(refusal_of([&] { read_samples(output); }), HasSubstr("is not a number")) << output;
    }
  }
  EXPECT_THAT(refusal_of([] { read_number_table("NA\n1\n2\n"); }), HasSubstr("'NA' is not a number"));
  for (const std::string comment :
       {"########", "#T/K E/eV", "#X,Y", "#3,4", "#done!", "# N/A", "#", "#N 100", "#!"}) {
    const std::string table = fmt::format("{0}\n1,2 {0}", comment);
    EXPECT_EQ(json_text(read_number_table(table).value), "[1, 2]\n") << comment;
  }
}

TEST(NumberTable, RefusesOtherOutputWithLineAndCause) {
  const Pairs cases = {
      {"# nothing\n", "the output holds no numbers"},
      {"hello\n", "line 1 of the output: 'hello' is not a number"},
      {"1\ndone\n", "line 2 of the output: 'done' is not a number"},
      {"energy 1.5\n2 3\n", "line 1 of the output: 'energy' is not a number"},
      {"t x\nn/a 1\n", "line 2 of the output: 'n/a' is not a number"},
      {"not converged\n1.5\n", "line 1 of the output: 'not converged' is neither numbers nor a header"},
      {"1 2\r\n\r\n3\r\n", "line 3 of the output: the row has 1 number, but line 1 has 2"},
      {"t,y\n0,\n1,\n", "line 2 of the output: field 2 is empty"},
      {"1,,2\n", "line 1 of the output: field 2 is empty"},
      {"1,5 2,5\n", "line 1 of the output: the commas in '1,5 2,5' could be decimal commas"},
      {"******\n1\n", "line 1 of the output: '******' is a number too wide"},
  };
  for (const auto& one : cases) {
    EXPECT_THAT(refusal_of([&] { read_number_table(one.first); }), StartsWith(one.second));
  }
  for (const std::string word : {"2024-01", "1.5-2", "1.000-2.000", "1e", "1d", "+-1", "0x10", "1.5s"}) {
    EXPECT_THAT(refusal_of([&] { read_number_table("1\n" + word); }), HasSubstr(word + "' is not a number"));
  }
}

TEST(NumberTable, SamplesMayBeRaggedOrAbsent) {
  EXPECT_THAT(read_samples("energy\n1 2\n3.5\n").to_vector<double>(), ElementsAre(1, 2, 3.5));
  EXPECT_THAT(read_samples("# no events\n").shape, ElementsAre(0));
  EXPECT_THAT(refusal_of([] { read_samples("oops\n"); }), HasSubstr("'oops' is not a number"));
}

TEST(Writers, FloatsReadBackExactlyAndStayFloats) {
  EXPECT_TRUE(rc::check([](std::uint64_t bits, double moderate, int whole) {
    for (const double number : {std::bit_cast<double>(bits), moderate, static_cast<double>(whole)}) {
      const double read = read_number_table(float_text(number)).value.get<double>();
      const bool both_nan = std::isnan(number) && std::isnan(read);
      RC_ASSERT(both_nan || std::bit_cast<std::uint64_t>(read) == std::bit_cast<std::uint64_t>(number));
    }
  }));
}

TEST(Writers, JsonHoldsEveryKindOfValue) {
  Dict dict;
  dict.add("text"s, "\"é\\\n\x01\xFF"s);
  dict.add(std::int64_t{7}, List{{Value(), true, std::complex<double>(1, -INFINITY)}});
  dict.add("empty"s, Array{DType::float64, {1, 0}, {}});
  EXPECT_EQ(json_text(dict), R"({
  "text": "\"é\\\n\u0001�",
  "7": [null, true, {"real": 1.0, "imag": "-inf"}],
  "empty": [
    []
  ]
}
)");
  EXPECT_THROW(json_text(Opaque{}), InvalidInput);
}

TEST(Writers, NpyHasAnAlignedHeaderAndTheRawData) {
  const std::vector<std::int16_t> numbers = {1, 2};
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 1), }";
  EXPECT_EQ(npy_bytes(Array::of<std::int16_t>(numbers, {2, 1})),
            "\x93NUMPY\1\0v\0"s + header + std::string(117 - header.size(), ' ') + "\n\1\0\2\0"s);
  EXPECT_THAT(npy_bytes(Array::of<std::int16_t>(numbers)), HasSubstr("'shape': (2,)"));
  EXPECT_THAT(npy_bytes(1.5), HasSubstr("'<f8', 'fortran_order': False, 'shape': ()"));
  EXPECT_THROW(npy_bytes(Dict{}), InvalidInput);
}

TEST(Writers, OutputTableKeepsTextAsText) {
  OutputTable table;
  for (const char* name : {"=cmd", "a,\"b\"", "-1"}) table.add_text(name);
  table.end_row();
  table.add_text("鲸é\x1B");
  table.add_float(-2);
  table.add_integer(100);
  table.end_row();
  EXPECT_EQ(table.csv(), "'=cmd,\"a,\"\"b\"\"\",-1\n鲸é\x1B,-2.0,100\n");
  EXPECT_EQ(table.aligned(), "=cmd     a,\"b\"   -1\n鲸é\\x1b   -2.0  100\n");
}

}  // namespace
}  // namespace fanfold::detail

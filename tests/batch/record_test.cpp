#include "batch/record.hpp"

#include <gmock/gmock.h>

#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

TEST(Record, KeepsAnyBytesBehindABanner) {
  const Record record{
      {"two words", std::string("a\n\0\xFF checksum 1\n", 16)}, {"x", ""}, {"x", Record().encode()}};
  EXPECT_EQ(Record::decode("Welcome\n" + record.encode() + "Goodbye\n").value().fields(), record.fields());
}

TEST(Record, OneThatIsCutOrChangedAnywhereIsNone) {
  const std::string whole = Record{{"name", "value"}, {"other", "more"}}.encode();
  for (std::size_t at = whole.find('\n') + 1; at + 1 < whole.size(); ++at) {
    EXPECT_FALSE(Record::decode(whole.substr(0, at))) << at;
    EXPECT_FALSE(Record::decode(std::string(whole).replace(at, 1, "#"))) << at;
  }
}

TEST(Record, ANewerFormatIsRefusedByName) {
  EXPECT_THROW(Record::decode("fanfold-record 2\n"), InvalidInput);
}

}  // namespace
}  // namespace fanfold::detail

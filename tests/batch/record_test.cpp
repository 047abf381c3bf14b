#include "batch/record.hpp"

#include <gmock/gmock.h>

#include "base/files.hpp"
#include "batch/job_records.hpp"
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

TEST(Record, AMissingOrUnreadableFieldIsRefused) {
  EXPECT_EQ(from_record<AttemptExit>({{"status", "3"}, {"ending", "out of time"}, {"new", "x"}}).cause,
            ExitCause::out_of_time);
  EXPECT_THROW(from_record<AttemptExit>({{"ending", "failed"}}), Error);
  EXPECT_THROW(from_record<AttemptExit>({{"status", "x"}, {"ending", "failed"}}), Error);
  EXPECT_THROW(from_record<AttemptExit>({{"status", "3"}, {"ending", "melted"}}), Error);
}

TEST(Record, AStoredHandleIsWrittenBackWithTheSameBytes) {
  const std::string stored = read_file(FANFOLD_STORED_HANDLE);
  EXPECT_EQ(to_record(from_record<HandleRecord>(Record::decode(stored).value())).encode(), stored);
}

TEST(Record, ARequestKeepsTheWordsThatOtherInstallationsExpect) {
  const AgentRequest request{.version = "0.1.0", .liveness = "30", .id = "ab", .directory = "~"};
  const Record expected{
      {"order", "tend"}, {"version", "0.1.0"}, {"liveness", "30"}, {"id", "ab"}, {"directory", "~"}};
  EXPECT_EQ(to_record(request).fields(), expected.fields());
}

}  // namespace
}  // namespace fanfold::detail

#include "batch/cluster_file.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "batch/allocation.hpp"
#include "batch/job_script.hpp"
#include "fanfold/error.hpp"
#include "repeated.hpp"

namespace fanfold::detail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::string> directives_for(const std::string& backend, const std::string& more = "") {
  const std::string resources =
      "nodes = 2\nppn = 4\nthreads = 3\ntime = 1-1:10:30\nmem = 100\nqueue = q\n-A = X\n-V =\n";
  const std::string file = "[Attributes]\nbackend: " + backend + "\n[Resources]\n" + resources + more;
  return describe_cluster(ClusterFile::parse(file, "c.ini")).directives;
}

TEST(ClusterFile, GivesEachSchedulersDirectives) {
  EXPECT_THAT(directives_for(
                  "slurm", "stdout = o-%j.txt\nexclusive = True\nrequeue = False\nC = gpu\n--comment = a b"),
              ElementsAre("--open-mode=append", "--nodes=2", "--ntasks-per-node=4", "--cpus-per-task=3",
                          "--time=25:10:30", "--mem=100", "--job-name=fanfold", "--partition=q", "-A X", "-V",
                          "--output=o-%j.txt", "--exclusive", "-C gpu", "--comment=\"a b\""));
  EXPECT_THAT(directives_for("pbspro", "-j = oe\nplace = scatter"),
              ElementsAre("-l select=2:ncpus=12:mpiprocs=4:ompthreads=3:mem=100mb", "-l walltime=25:10:30",
                          "-N fanfold", "-q q", "-A X", "-V", "-j oe", "-l place=scatter"));
  EXPECT_THAT(directives_for("pbs"), ElementsAre("-l nodes=2:ppn=12", "-l mem=100mb", "-l walltime=25:10:30",
                                                 "-N fanfold", "-q q", "-A X", "-V", "-j oe"));
  EXPECT_THAT(directives_for("sge"), ElementsAre("-cwd", "-S /bin/bash", "-pe mpi 24", "-l h_rt=25:10:30",
                                                 "-l h_vmem=9M", "-N fanfold", "-q q", "-A X", "-V", "-j y"));
  EXPECT_THAT(directives_for("lsf", "P = project"),
              ElementsAre("-n 24", "-R \"span[ptile=12]\"", "-W 1511", "-M 100MB", "-J fanfold", "-q q",
                          "-A X", "-V", "-P project"));
}

TEST(ClusterFile, ReadsEveryTimeFormat) {
  const std::map<std::string, std::int64_t> limits{{"10", 600},       {"10:30", 630},    {"1:02:03", 3723},
                                                   {"1-10", 122400},  {"1-1:10", 90600}, {"1-0:0:1", 86401},
                                                   {"1:0:0:1", 86401}};
  for (const auto& [time, seconds] : limits) EXPECT_EQ(parse_time_limit(time), seconds) << time;
  for (const char* bad : {"", "1h", "1-2-3", "1:", "-1", "1.5", "1:2:3:4:5"})
    EXPECT_FALSE(parse_time_limit(bad)) << bad;
}

TEST(ClusterFile, FillsPlaceholdersAndLeavesTheShellsBraces) {
  const ClusterFile cluster = ClusterFile::parse(
      "\xEF\xBB\xBF; a comment\r\n[Attributes]\r\nrootdir = ~/jobs/\r\nworkdir = %(name)s 100%%\r\nname: "
      "a\r\nbank = loses\r\n"
      "setup =\r\n  echo {bank} {nodes} {rootdir} ${HOME} ${{USER}} {{x}} { y; }\r\n\r\n  # skipped\r\n"
      "  echo $CLUSTERJOB_ID ${CLUSTERJOB_NAME} $CLUSTERJOB_IDX\r\n\r\n[Resources]\r\nbank = q\r\nnodes = "
      "1\r\n",
      "c.ini", {.nodes = 7});
  EXPECT_EQ(cluster.directory, "~/jobs/a 100%");
  EXPECT_THAT(job_script(describe_cluster(cluster), 1),
              HasSubstr("\necho q 7 ~/jobs ${HOME} ${USER} {x} { y; }\n\necho ${SLURM_JOB_ID} "
                        "${SLURM_JOB_NAME} $CLUSTERJOB_IDX\nexec "));
}

TEST(ClusterFile, AFaultIsNamedWithFileAndLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "c.ini:1: it needs a section"},
      {"backend = slurm", "c.ini:1: backend: it comes before any section"},
      {"[attributes]", "c.ini:1: [attributes] is not [Attributes] or [Resources]"},
      {"[Attributes]\nbackend = condor", "c.ini:2: backend: 'condor' is not slurm"},
      {"[Attributes]\nbackend", "c.ini:2: 'backend' is not `key = value`"},
      {"[Attributes]\na = 1\n\na = 2", "c.ini:4: a: it was given on line 2 already"},
      {"[Attributes]\nresources = 1", "c.ini:2: resources: this key is reserved"},
      {"[Attributes]\nremote = -oX", "c.ini:2: remote: '-oX' is no host name"},
      {"[Attributes]\na = %(b)s", "c.ini:2: a: %(b)s names no key"},
      {"[Attributes]\na = %(a)s", "c.ini:2: a: it refers to itself"},
      {"[Attributes]\nprologue = rsync {remot}", "c.ini:2: prologue: {remot} is no attribute or resource"},
      {"[Resources]\nnodes = 2 # two", "a comment needs a line of its own"},
      {"[Resources]\nmem = 4G", "c.ini:2: mem: '4G' is not a whole number"},
      {"[Resources]\ntime = 2h", "c.ini:2: time: '2h' is not M, M:S"},
      {"[Resources]\nqueue = a\n  time = 5", "c.ini:2: queue: it goes on in an indented line"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { ClusterFile::parse(bad.first, "c.ini"); },
                ThrowsMessage<InvalidInput>(HasSubstr(bad.second)));
  }
}

TEST(Scheduler, FindsTheIdAmongBannersAndWarnings) {
  const std::string banner = "42 users are logged in\n2026\nQuota 99.5 %\n";
  const std::map<std::string, std::string> answers{{"slurm", "123\n"},
                                                   {"pbs", "123\n\n"},
                                                   {"sge", "Your job 123 (\"x\") has been submitted\n"},
                                                   {"lsf", "Job <123> is submitted to queue <normal>.\n"}};
  for (const auto& [backend, answer] : answers) {
    EXPECT_EQ(find_scheduler(backend)->id_in(banner + answer + "warning: 7 days left\n"), "123") << backend;
    EXPECT_EQ(find_scheduler(backend)->id_in("no such queue 5\n"), "") << backend;
  }
}

/// Each key refers `times` to the one before it.
std::string multiplying_keys(const std::string& first, int keys, std::size_t times) {
  std::string file = "[Attributes]\nk0 = " + first + "\n";
  for (int key = 1; key <= keys; ++key)
    file += fmt::format("k{} = {}\n", key, repeated(fmt::format("%(k{})s", key - 1), times));
  return file;
}

TEST(ClusterFile, IsRefusedPastItsLimits) {
  const std::string large(1U << 20U, 'x');
  const std::vector<std::pair<std::string, std::string>> cases{
      {multiplying_keys("", 9, 100), "c.ini:3: k1: the file needs more than 10000 references"},
      {multiplying_keys("x", 11, 1), "through more than 10 keys"},
      {multiplying_keys(large, 1, 16), "with references filled in, the file is larger than 16 MiB"},
      {multiplying_keys("", 999, 0), "c.ini:1001: k999: the file has more than 1000 keys"},
      {"[Attributes]\na = " + large + "\nsetup = " + repeated("{a}", 17),
       "c.ini:3: setup: with placeholders"},
      {"[" + std::string(201, 'x') + "]", "c.ini:1: a name is longer than 200 bytes"},
      {"[Attributes]\nparallel_environment = smp\n  x", "c.ini:2: parallel_environment: it goes on in"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { ClusterFile::parse(bad.first, "c.ini"); },
                ThrowsMessage<InvalidInput>(HasSubstr(bad.second)));
  }
  EXPECT_EQ(ClusterFile::parse(multiplying_keys("x", 9, 1) + "setup = %(k9)s", "c.ini").setup, "x");
  EXPECT_THAT([] { ClusterFile::read("/dev/zero", {}); },
              ThrowsMessage<InvalidInput>(HasSubstr("/dev/zero: the file is larger than 4 MiB")));
}

TEST(ClusterFile, WhatIsNeverClosedStaysAsTyped) {
  const std::string setup = repeated("%( ${ {a ", 1000) + "%";
  EXPECT_EQ(ClusterFile::parse("[Attributes]\nsetup = " + setup + "%", "c.ini").setup, setup);
}

TEST(ClusterFile, CountsSlotsWithoutOverflow) {
  const std::string file =
      "[Attributes]\nbackend = sge\n[Resources]\nnodes = 32768\nppn = 32768\nthreads = 4";
  EXPECT_THAT(describe_cluster(ClusterFile::parse(file, "c.ini")).directives,
              testing::Contains("-pe mpi 4294967296"));
}

TEST(Scheduler, GridEnginesHostsKeepTheirOrderAndTheirLines) {
  EXPECT_EQ(parse_grid_engine_hosts("b 4 all.q@b UNDEFINED\na 2 all.q@a UNDEFINED\nb 1 long.q@b 0,1\n"),
            (std::vector<Host>{{"b", 5}, {"a", 2}}));
  EXPECT_THAT([] { parse_grid_engine_hosts("a 2\n\nb\n"); },
              ThrowsMessage<InvalidInput>(HasSubstr("hosts:3: slots must be a number")));
}

TEST(Scheduler, AnOverlongReplyIsRefused) {
  EXPECT_THAT(
      [] {
        call_scheduler({"head", "-c", "67108865", "/dev/zero"});
      },
      ThrowsMessage<Error>(HasSubstr("head has printed more than 67108864 bytes")));
}

}  // namespace
}  // namespace fanfold::detail

#include "journal/field_names.hpp"

#include <gtest/gtest.h>

namespace fanfold::detail {
namespace {

// Stored journals and job records hold these texts as keys.
TEST(FieldNames, AreThoseThatUsersHaveStored) {
  EXPECT_STREQ(field_name::language, "the language");
  EXPECT_STREQ(field_name::task, "the task");
  EXPECT_STREQ(field_name::task_version, "the task's version");
  EXPECT_STREQ(field_name::merge, "the merge");
  EXPECT_STREQ(field_name::merge_version, "the merge's version");
  EXPECT_STREQ(field_name::version, "the version");
  EXPECT_STREQ(field_name::executable, "the executable");
  EXPECT_STREQ(field_name::command, "the command");
  EXPECT_STREQ(field_name::batch_tasks, "the tasks");
  EXPECT_STREQ(field_name::batch_options, "the options");
  EXPECT_STREQ(field_name::cluster, "the cluster");
  EXPECT_STREQ(field_name::batch_task_folders, "the tasks' folder");
  EXPECT_STREQ(field_name::working_directory, "the working directory");
  EXPECT_STREQ(field_name::relative_working_directory,
               "the path from the run folder to the working directory");
  EXPECT_STREQ(field_name::task_file_header, "the task file's header");
  EXPECT_STREQ(field_name::fold, "the fold");
  EXPECT_STREQ(field_name::folds_by_key, "folding by key");
  EXPECT_STREQ(field_name::has_task_folders, "keeping a folder for each task");
  EXPECT_STREQ(field_name::task_folders_path, "the place of the tasks' folders");
  EXPECT_STREQ(field_name::shell_function, "the function ");
  EXPECT_STREQ(field_name::variable, "the variable ");
  EXPECT_STREQ(field_name::program, "the program ");
  EXPECT_STREQ(field_name::file, "the file ");
  EXPECT_STREQ(field_name::input_file, "the input file ");
  EXPECT_STREQ(field_name::script, "the script ");
}

}  // namespace
}  // namespace fanfold::detail

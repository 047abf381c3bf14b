#include "command/code_finder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/fd.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "command/expansion.hpp"
#include "command/interpreters.hpp"
#include "command/words.hpp"
#include "fanfold/error.hpp"
#include "map/working_directory.hpp"

namespace fanfold::detail {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view wrappers =
    "env exec command time nice ionice nohup setsid timeout taskset numactl stdbuf xargs srun mpirun mpiexec";
constexpr std::size_t most_folders = 64;
constexpr int deepest_shell = 8;

std::string_view program_family(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name == "." ? name : name.substr(0, name.find_last_not_of("0123456789.") + 1);
}

std::optional<std::uint64_t> file_digest(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  Hasher hasher;
  hasher.add(Blob::file(file.release(), static_cast<std::size_t>(status.st_size)));
  return hasher.digest();
}

bool mentions(std::string_view code, std::string_view name) {
  for (std::size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    const bool starts_word = at == 0 || !is_name_character(code[at - 1]);
    if (starts_word && (end == code.size() || !is_name_character(code[end]))) return true;
  }
  return false;
}

/// A folder that the command may be in.
struct Folder {
  Path path;
  /// The way there, as typed, so that a project can move. Empty for the first.
  Path way;
};

std::vector<Argument> arguments_in(const Folder& folder, std::span<const std::string> typed_words) {
  std::vector<Argument> arguments;
  for (const std::string& typed : typed_words) {
    const std::vector<std::string> words = expand_word(typed, folder.path);
    const bool is_substituted = words.size() == 1 && typed.find_first_of("$`~") != std::string::npos;
    for (const std::string& word : words) arguments.push_back({word, is_substituted ? typed : word});
  }
  return arguments;
}

// It does not follow branches and subshells, but looks in every folder that a `cd` has named so far.
class CodeFinder {
 public:
  explicit CodeFinder(const Shell& shell) : shell_(shell), folders_{{current_directory(), {}}} {}

  void add_functions(std::string code) {
    std::map<std::string, std::string> unused = exported_functions();
    for (auto function = unused.begin(); function != unused.end();) {
      if (!mentions(code, function->first)) {
        ++function;
        continue;
      }
      digests_.emplace("the function " + function->first, hash_bytes(bytes_of(function->second)));
      code += function->second;
      unused.erase(function);
      function = unused.begin();
    }
  }

  void add_commands(const std::vector<std::vector<std::string>>& commands) {
    for (const std::vector<std::string>& words : commands) {
      for (const Folder& folder : std::vector(folders_)) add_command(folder, arguments_in(folder, words));
    }
  }

  std::vector<Ingredient> ingredients() const {
    std::vector<Ingredient> found;
    found.reserve(digests_.size());
    for (const auto& [name, digest] : digests_) found.push_back({name, text("{:016x}", digest), true});
    return found;
  }

 private:
  void add_command(Folder folder, std::span<const Argument> words) {
    for (bool is_wrapped = false; !words.empty(); words = words.subspan(1)) {
      const std::string& name = words.front().text;
      if (is_listed(name, "cd pushd")) return add_folder(folder, words.back());
      if (is_wrapped && is_listed(name, "-C --chdir") && words.size() > 1) {
        folder = folder_at(folder, words[1]).value_or(folder);
      }
      const bool is_program = !shell_.defines(name) && add_program(folder, words.front());
      if (const auto code = code_given_to(program_family(name), words.subspan(1)))
        return add_code(folder, *code);
      if (!is_listed(program_family(name), wrappers) && (is_program || !is_wrapped)) return;
      is_wrapped = true;
    }
  }

  static std::optional<Folder> folder_at(const Folder& from, const Argument& target) {
    std::error_code absent;
    Path path = std::filesystem::canonical(from.path / target.text, absent);
    if (target.text.empty() || absent) return std::nullopt;
    return Folder{std::move(path),
                  Path(target.text).is_absolute() ? Path(target.name) : from.way / target.name};
  }

  void add_folder(const Folder& from, const Argument& target) {
    const std::optional<Folder> folder = folder_at(from, target);
    if (!folder || folders_.size() == most_folders) return;
    if (std::ranges::find(folders_, folder->path, &Folder::path) == folders_.end())
      folders_.push_back(*folder);
  }

  bool add_program(const Folder& folder, const Argument& word) {
    const bool is_path = word.text.find('/') != std::string::npos;
    const std::optional<std::string> path =
        find_program(is_path ? (folder.path / word.text).string() : word.text);
    return path &&
           add_file("the program " + word.name, is_path ? folder : Folder{}, is_path ? word.text : *path);
  }

  void add_code(const Folder& folder, const InterpretedCode& code) {
    for (const Argument& script : code.scripts) add_file("the script " + script.name, folder, script.text);
    if (!code.shell_line || depth_ == deepest_shell) return;
    std::vector<Folder> outer = std::exchange(folders_, {folder});
    ++depth_;
    try {
      add_commands(scan_script(*code.shell_line, {}, shell_.dialect()).commands);
    } catch (const InvalidInput&) {
      // The line was not written as a template, so what it has in braces is no fault.
    }
    --depth_;
    folders_ = std::move(outer);
  }

  bool add_file(const std::string& name, const Folder& folder, const std::string& path) {
    const std::optional<std::uint64_t> digest = file_digest(folder.path / path);
    if (!digest) return false;
    const auto known = digests_.find(name);
    if (known != digests_.end() && known->second == *digest) return true;
    digests_.emplace(folder.way.empty() ? name : text("{} in {}", name, folder.way.string()), *digest);
    return true;
  }

  const Shell& shell_;
  std::vector<Folder> folders_;
  int depth_ = 0;
  std::map<std::string, std::uint64_t> digests_;
};

}  // namespace

std::vector<Ingredient> code_ingredients(std::string_view typed, const CommandTemplate& command,
                                         const Shell& shell) {
  CodeFinder finder(shell);
  finder.add_functions(std::string(typed));
  finder.add_commands(command.commands());
  return finder.ingredients();
}

}  // namespace fanfold::detail

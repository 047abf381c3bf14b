#pragma once

#include "launch/processes.hpp"
#include "launch/remote/convoy.hpp"

namespace fanfold::detail {

/// A job's processes on other hosts. Shepherds run them, and tell of their output and ends, so that nothing
/// rests on what a carrier passes on or how it exits.
class RemoteProcesses final : public Processes, private Convoy::Listener {
 public:
  RemoteProcesses(const Plan& plan, Output& output);

  void begin_group() override;
  bool is_ready() const override { return group_->convoy.is_ready(); }
  std::string own_address() const override;
  void start(const Start& start) override;
  void stop_starting() override;

  void watch(Poller& poller) override;
  std::vector<Ending> serve(const Poller& poller) override;
  bool any_running() const override { return group_ && !group_->running.empty(); }
  bool any_left() const override { return any_running() || (group_ && !group_->busy.empty()); }

  void signal_all(int signal) override { tell_all(Word::signal, signal); }
  void terminate_descendants() override { tell_all(Word::terminate_descendants); }
  void kill_leftovers_of(const Ending& ending) override;
  void set_suspended(bool is_suspended) override;

  void dismiss() override;
  bool is_dismissing() const override { return group_ && group_->convoy.is_dismissing(); }
  void kill_all() override;

 private:
  struct Process {
    Start start;
    std::size_t shepherd = 0;
    pid_t pid = 0;
    /// Its own wait status, if it was ended for its shepherd's sake.
    std::optional<int> status_on_eviction;
  };
  struct Group {
    Group(const Plan& plan, const std::vector<Carrier>& carriers, Offspring& offspring, Output& output)
        : convoy(plan, carriers, offspring, output), last_shepherd_of(plan.size()) {}

    Convoy convoy;
    std::map<Output::ProcessId, Process> running;
    /// Those whose end is not their own, and until when its cause may come from their carrier.
    std::map<Output::ProcessId, TimePoint> orphans;
    std::vector<Ending> endings;
    /// By shepherd: how many processes it has started, and whether any descendant is left.
    std::map<std::size_t, unsigned> starts;
    std::set<std::size_t> busy;
    std::vector<std::size_t> last_shepherd_of;
    std::map<std::string, unsigned> processes_by_host;
    std::vector<unsigned> vacated;
    /// Output for which a shepherd has yet to be given room again: by process and stream, whose and how much.
    std::map<std::pair<Output::ProcessId, bool>, std::pair<std::size_t, std::int64_t>> owed;
    /// The shepherd that waits for standard input.
    std::optional<std::size_t> hungry;
    bool is_ending = false;
  };

  void on_word(std::size_t shepherd, Word word, PacketReader& fields) override;
  void on_gone(std::size_t shepherd) override;

  template <class... Fields>
  void tell_all(Word word, const Fields&... fields) {
    if (group_) group_->convoy.tell_all(word, fields...);
  }
  const std::string& host_of(std::size_t shepherd) const;
  std::size_t shepherd_for(const Start& start) const;
  void take_output(std::size_t shepherd, PacketReader& fields);
  void take_end(PacketReader& fields);
  void conclude(Output::ProcessId id, int wait_status, std::string fate);
  void conclude_orphans();
  void pass_input();

  const Plan& plan_;
  Output& output_;
  std::vector<Carrier> carriers_;
  Offspring offspring_;
  std::unique_ptr<Group> group_;
};

}  // namespace fanfold::detail

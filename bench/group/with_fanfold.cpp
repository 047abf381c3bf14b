// Fanfold's side of the C++ group rows.

#include <fanfold/group.hpp>

#include "cases.hpp"

namespace {

using bench::Doubles;

class FanfoldBoard {
 public:
  explicit FanfoldBoard(fanfold::Group& group) : board_(group.board<std::int64_t>("bench")) {}

  void publish(std::int64_t value) { board_.publish(value); }
  std::int64_t read() { return board_.read(0).value().value; }
  static void rest(double seconds) { bench::sleep_for(seconds); }

 private:
  fanfold::Board<std::int64_t> board_;
};

class FanfoldSide {
 public:
  int rank() const { return group_.rank(); }
  int size() const { return group_.size(); }
  void barrier() { group_.barrier(); }
  double sum(double value) { return group_.allreduce(value); }
  double max(double value) { return group_.allreduce(value, fanfold::Op::max); }
  void allreduce(Doubles in, Doubles out) { group_.allreduce_into(in, out); }
  void broadcast(Doubles values) { group_.broadcast_into(values); }
  void scatter(Doubles all, Doubles own) { group_.scatter_into(all, own); }
  void gather(Doubles own, Doubles all) { group_.gather_into(own, all); }
  FanfoldBoard board() { return FanfoldBoard(group_); }
  void leave() { group_.leave(); }

 private:
  fanfold::Group group_ = fanfold::join();
};

}  // namespace

int main(int argc, char** argv) { return bench::run_cases<FanfoldSide>(argc, argv); }

#include "launch/remote/convoy.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/redis/job_key.hpp"
#include "engine/redis/url.hpp"
#include "fanfold/error.hpp"
#include "launch/ending.hpp"
#include "launch/network.hpp"

namespace fanfold::detail {
namespace {

/// Beyond one for each rank.
constexpr std::size_t most_strangers = 64;
constexpr Duration least_time_to_start = 10s;
/// For a carrier to end by itself, and then again after SIGTERM.
constexpr Duration time_to_wind_up = 2s;

ShepherdTerms::Leaving leaving_under(const Carrier& carrier, const Plan& plan) {
  using Leaving = ShepherdTerms::Leaving;
  const Recovery& recovery = plan.request().recovery;
  if (carrier.rank_variable.empty() || plan.engine() != "mpi" || recovery.retries > 0) return Leaving::never;
  if (!recovery.keep_going) return Leaving::after_success;
  return carrier.must_see_kills ? Leaving::dying_as_its_process : Leaving::after_any_end;
}

ShepherdTerms terms_for(const Plan& plan) {
  // srun brings the environment itself, and a site's prologue may have changed it on purpose.
  Variables variables = plan.request().via == Via::srun ? Variables() : portable_variables();
  if (RedisUrl::matches(plan.engine())) variables["FANFOLD_KEY"] = JobKey::load().secret;
  return {plan.request().command, plan.request().directory.value_or(std::filesystem::current_path()),
          overlaid(std::move(variables), plan.common_variables()), liveness_period()};
}

}  // namespace

std::string Convoy::RunningCarrier::describe_end() const {
  return text("{} {}", carrier->name, describe_exit(wait_status.value_or(0)));
}

Convoy::Convoy(const Plan& plan, const std::vector<Carrier>& carriers, Offspring& offspring, Output& output)
    : plan_(plan),
      offspring_(offspring),
      output_(output),
      terms_(terms_for(plan)),
      shepherd_by_rank_(plan.size()) {
  for (const Carrier& carrier : carriers) start_carrier(carrier);
}

void Convoy::start_carrier(const Carrier& carrier) {
  RunningCarrier& running = carriers_.emplace_back(RunningCarrier{&carrier});
  running.output = output_.open_feed("");
  const Fd printed = running.printed.open();
  Variables environment = inherited_variables();
  if (carrier.rank_variable.empty()) {
    std::pair<Fd, Fd> down = make_pipe();
    std::pair<Fd, Fd> up = make_pipe();
    running.pid =
        offspring_.start(carrier.invocation, environment, {down.first.get(), up.second.get(), printed.get()});
    for (const unsigned rank : carrier.ranks) shepherd_by_rank_[rank] = shepherds_.size();
    shepherds_.push_back({&running, Channel({std::move(up.first), std::move(down.second)})});
    return;
  }
  listener_ = listen_everywhere();
  key_ = text("{:016x}{:016x}{:016x}", random_bits(), random_bits(), random_bits());
  environment[Summons::variable] =
      Summons{key_, port_of(listener_), carrier.rank_variable, host_name(), own_addresses()}.encode();
  if (!carrier.summons_file.empty()) {
    const std::string action = text("write {}", carrier.summons_file);
    ::unlink(carrier.summons_file.c_str());
    const Fd file = checked_fd(
        ::open(carrier.summons_file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), action);
    write_all(file.get(), bytes_of(environment.extract(Summons::variable).mapped()), action);
  }
  running.pid = offspring_.start(carrier.invocation, environment, {-1, printed.get(), printed.get()});
  for (const unsigned rank : carrier.ranks) {
    shepherd_by_rank_[rank] = shepherds_.size();
    shepherds_.push_back({&running});
  }
}

void Convoy::watch(Poller& poller) {
  poller.watch(offspring_.exit_notices());
  poller.watch(listener_.get());
  for (const RunningCarrier& running : carriers_) {
    if (is_hushed_ || output_.has_room(running.output, true)) running.printed.watch(poller);
  }
  for (Channel& caller : callers_) caller.watch(poller, liveness());
  for (Shepherd& shepherd : shepherds_) {
    if (shepherd.channel) shepherd.channel->watch(poller, liveness());
  }
}

void Convoy::serve(const Poller& poller, Listener& listener) {
  admit_callers(poller);
  for (std::size_t position = 0; position < shepherds_.size(); ++position) hear(position, poller, listener);
  serve_carriers(poller);
  if (carriers_due_ && Clock::now() >= *carriers_due_) offspring_.signal_all(SIGTERM);
}

std::optional<ShepherdHello> Convoy::read_hello(PacketReader& message) {
  if (message.get<std::uint32_t>() == shepherd_protocol) return ShepherdHello::read(message);
  refusal_ = "a host has another version of Fanfold than this one";
  return std::nullopt;
}

void Convoy::admit_callers(const Poller& poller) {
  std::erase_if(callers_, [&](Channel& caller) {
    caller.serve(poller);
    std::optional<PacketReader> message = caller.next();
    if (!message) return caller.is_closed();
    const std::optional<ShepherdHello> hello =
        message->get<Word>() == Word::hello ? read_hello(*message) : std::nullopt;
    if (!hello) return true;
    const bool is_expected = hello->rank >= 0 && hello->rank < plan_.members();
    Shepherd* shepherd = is_expected ? &shepherds_[shepherd_by_rank_[hello->rank]] : nullptr;
    if (shepherd == nullptr || shepherd->hello) {
      refusal_ = text("{} has started a process on {} with no rank of its own",
                      carriers_.front().carrier->name, hello->host);
    } else {
      shepherd->channel = std::move(caller);
      take_hello(*shepherd, *hello);
    }
    return true;
  });
  for (std::size_t taken = 0; poller.is_ready(listener_.get()) && taken < most_strangers; ++taken) {
    std::optional<Caller> caller = accept_caller(listener_);
    if (!caller) break;
    Conduit conduit(std::move(caller->socket));
    conduit.secure(Conduit::Side::listener, key_);
    callers_.emplace_back(std::move(conduit));
    if (callers_.size() > plan_.members() + most_strangers) callers_.pop_front();
  }
}

void Convoy::take_hello(Shepherd& shepherd, ShepherdHello hello) {
  shepherd.hello = std::move(hello);
  since_progress_.reset();
  ShepherdTerms terms = terms_;
  terms.leaving = leaving_under(*shepherd.carrier->carrier, plan_);
  const bool is_scheduler = shepherd.carrier->carrier->ranks.front() == plan_.members();
  if (is_scheduler) terms.directory = std::filesystem::current_path();
  if (shepherd.channel) shepherd.channel->send(Word::terms, terms);
}

void Convoy::hear(std::size_t position, const Poller& poller, Listener& listener) {
  Shepherd& shepherd = shepherds_[position];
  if (!shepherd.channel) return;
  Channel& channel = *shepherd.channel;
  channel.serve(poller);
  while (std::optional<PacketReader> message = channel.next()) {
    const auto word = message->get<Word>();
    if (word == Word::hello) {
      if (std::optional<ShepherdHello> hello = read_hello(*message)) take_hello(shepherd, std::move(*hello));
    } else if (word == Word::ready) {
      shepherd.is_ready = true;
      if (++ready_ == shepherds_.size()) listener_.reset(), callers_.clear();
    } else if (word == Word::unfit && shepherd.hello) {
      refusal_ = text("on {}: {}", shepherd.hello->host, message->string());
    } else if (word == Word::farewell) {
      channel.close();
    } else {
      listener.on_word(position, word, *message);
    }
  }
  shepherd.fell_silent = shepherd.hello && channel.silence() > liveness();
  if (!channel.is_closed() && !shepherd.fell_silent) return;
  shepherd.channel.reset();
  shepherd.has_gone = true;
  listener.on_gone(position);
}

// Open MPI's messages may hold NUL bytes.
void Convoy::pass_on(const RunningCarrier& running, std::string_view printed) {
  std::string shown(printed);
  std::erase(shown, '\0');
  if (!is_hushed_ && !shown.empty()) output_.feed(running.output, true, shown);
}

void Convoy::serve_carriers(const Poller& poller) {
  for (RunningCarrier& running : carriers_)
    running.printed.serve(poller, [&](std::string_view printed) { pass_on(running, printed); });
  if (!poller.is_ready(offspring_.exit_notices())) return;
  for (const Offspring::Exit exit : offspring_.reap()) {
    const auto running = std::ranges::find(carriers_, exit.pid, &RunningCarrier::pid);
    if (running == carriers_.end()) continue;
    running->printed.drain([&](std::string_view printed) { pass_on(*running, printed); });
    running->wait_status = exit.wait_status;
    running->last_errors = output_.take_last_errors(running->output);
  }
}

void Convoy::check() {
  if (refusal_) throw InvalidInput(*refusal_);
  if (is_ready()) return;
  const Duration patience = std::max(liveness(), least_time_to_start);
  const bool is_late = since_progress_.read() > patience;
  const auto has_called = [](const Shepherd& each) {
    return each.hello && each.carrier->carrier->may_queue && each.carrier->carrier->summons_file.empty();
  };
  const bool has_left_queue = is_late && std::ranges::any_of(shepherds_, has_called);
  for (const Shepherd& shepherd : shepherds_) {
    if (shepherd.is_ready && !shepherd.has_gone) continue;
    const RunningCarrier& running = *shepherd.carrier;
    if (running.wait_status) throw_missing(running, running.describe_end());
    if (is_late && (has_left_queue || !running.carrier->may_queue))
      throw_missing(running,
                    text("{} has been silent for {:g} s", running.carrier->name, to_seconds(patience)));
  }
}

void Convoy::throw_missing(const RunningCarrier& running, const std::string& what_happened) const {
  std::vector<std::string> missing;
  for (const unsigned rank : running.carrier->ranks) {
    const Host* host = plan_.host_of(rank);
    std::string name = host != nullptr ? host->name : text("rank {}", rank);
    if (!shepherds_[shepherd_by_rank_[rank]].hello && (missing.empty() || missing.back() != name))
      missing.push_back(std::move(name));
  }
  const bool lacks_program = running.wait_status == W_EXITCODE(127, 0);
  throw Error(text("cannot start the job: {}{}{}{}", what_happened,
                   missing.empty() ? "" : ", with no word from " + listed(missing),
                   lacks_program ? ". Each host needs fanfold, at the same path as here or on its PATH" : "",
                   quote_errors(running.last_errors)));
}

bool Convoy::has_channels() const {
  return std::ranges::any_of(shepherds_, [](const Shepherd& each) { return each.channel && each.hello; });
}

void Convoy::dismiss() {
  for (const RunningCarrier& running : carriers_) ::unlink(running.carrier->summons_file.c_str());
  listener_.reset();
  callers_.clear();
  tell_all(Word::dismiss);
  const bool is_whole = is_ready() && std::ranges::none_of(shepherds_, &Shepherd::fell_silent);
  carriers_due_ = Clock::now() + (is_whole ? time_to_wind_up : time_to_wind_up / 10);
}

bool Convoy::is_dismissing() const {
  const auto is_running = [](const RunningCarrier& running) { return !running.wait_status; };
  return carriers_due_ && Clock::now() < *carriers_due_ + time_to_wind_up &&
         (has_channels() || std::ranges::any_of(carriers_, is_running));
}

}  // namespace fanfold::detail

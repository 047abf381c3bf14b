#include "engine/mpi/notes.hpp"

#include "engine/remote/remote_team.hpp"

namespace fanfold::detail {

// A step that fails is the team's last, so the members' counts of exchanges never part.
class NoteOffice::Exchange final : public Shortcuts {
 public:
  Exchange(std::shared_ptr<NoteOffice> office, RemoteTeam& team)
      : office_(std::move(office)), team_(team), token_(team.token()), notes_(team.members().size()) {
    office_->fabric_->exclusively([this] {
      for (const MemberId member : team_.members()) pigeonholes_.push_back(&office_->teams_[token_][member]);
    });
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    office_->fabric_->exclusively([this] {
      office_->teams_.erase(token_);
      office_->disbanded_.insert(token_);
    });
  }

  std::span<const ByteView> exchange_notes(ByteView head, ByteView content, Deadline& deadline) override {
    const std::size_t size = notes_.size();
    const std::size_t me = team_.position();
    const std::array<ByteView, 3> pieces{std::as_bytes(std::span(&token_, 1)), head, content};
    for (std::size_t to = me + 1; to < me + size; ++to)
      office_->fabric_->transport().send(team_.members()[to < size ? to : to - size], office_->label_,
                                         pieces);
    const std::uint64_t round = rounds_++;
    for (std::size_t position = 0; position < size; ++position) {
      if (position == me) continue;
      const Pigeonhole& pigeonhole = *pigeonholes_[position];
      const auto has_come = [&] { return pigeonhole.count.load(std::memory_order_acquire) > round; };
      team_.await(has_come, position, deadline);
      notes_[position] = pigeonhole.notes[round % 2].view();
    }
    return notes_;
  }

 private:
  std::shared_ptr<NoteOffice> office_;
  RemoteTeam& team_;
  std::uint64_t token_;
  std::vector<Pigeonhole*> pigeonholes_;
  std::vector<ByteView> notes_;
  std::uint64_t rounds_ = 0;
};

void NoteOffice::on_note(MemberId from, ByteView message) {
  std::uint64_t token = 0;
  std::memcpy(&token, message.data(), sizeof token);
  if (!teams_.contains(token) && disbanded_.contains(token)) return;
  Pigeonhole& pigeonhole = teams_[token][from];
  const std::uint64_t count = pigeonhole.count.load(std::memory_order_relaxed);
  Bytes& note = pigeonhole.notes[count % 2];
  note.truncate(0);
  note.append(message.subspan(sizeof token));
  pigeonhole.count.store(count + 1, std::memory_order_release);
}

std::unique_ptr<Shortcuts> NoteOffice::shortcuts_for(RemoteTeam& team) {
  if (team.members().size() > most_members) return nullptr;
  return std::make_unique<Exchange>(shared_from_this(), team);
}

}  // namespace fanfold::detail

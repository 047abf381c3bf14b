#include <algorithm>
#include <bit>

#include "group/route.hpp"
#include "value/combine.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

// From this many bytes a member, time goes to moving bytes and not to waiting for messages. Trees then give
// way to rings and direct sends, which move each byte once.
constexpr std::uint64_t large_share = 32U << 10U;

/// One member's view of a binary tree over 0..size-1, in which a subtree belongs to its first member.
struct Tree {
  struct Branch {
    std::size_t first;
    std::size_t end;
  };

  /// `fork` tells how many of a range go left.
  Tree(std::size_t size, std::size_t me, FunctionRef<std::size_t(std::size_t, std::size_t)> fork) {
    for (std::size_t first = 0, end = size; end - first > 1;) {
      const std::size_t middle = first + fork(first, end - first);
      if (me == first) children.push_back({middle, end});
      if (me == middle) parent = first;
      (me < middle ? end : first) = middle;
    }
  }

  std::optional<std::size_t> parent;
  /// The largest first.
  std::vector<Branch> children;
};

// The fold's tree over ranks, with the missing ones left out.
Tree fold_tree(const CallAttempt& attempt) {
  return {attempt.size(), attempt.me, [&attempt](std::size_t first, std::size_t count) {
            return tree_fork(attempt.ranks.subspan(first, count));
          }};
}

/// A tree whose members are counted from the root on.
struct RootedTree : Tree {
  RootedTree(const CallAttempt& attempt, std::size_t top)
      : Tree(attempt.size(), (attempt.me + attempt.size() - top) % attempt.size(),
             [](std::size_t, std::size_t count) { return std::bit_floor(count - 1); }),
        size(attempt.size()),
        root(top) {}

  std::size_t position(std::size_t counted) const { return (counted + root) % size; }

  std::size_t size;
  std::size_t root;
};

Packet bundle(std::span<const Packet> packets) {
  PacketWriter out;
  for (const Packet& packet : packets) out.put_packet(packet);
  return out.finish();
}

void unbundle(Packet bundled, std::vector<Packet>& packets) {
  for (PacketReader in(std::move(bundled)); in.bytes_left() > 0;) packets.push_back(in.packet());
}

Packet raw(ByteView bytes) { return {Blob::borrow(bytes), {}}; }

}  // namespace

void MessageRoute::send(std::size_t to, const Packet& packet) {
  const MemberId member = attempt_.team.members()[to];
  const auto is_sent = [&] { return attempt_.mesh.try_send(member, attempt_.topic, packet); };
  attempt_.team.await(is_sent, to, attempt_.deadline);
}

Packet MessageRoute::receive(std::size_t from) {
  const MemberId member = attempt_.team.members()[from];
  std::optional<Letter> letter;
  const auto has_come = [&] {
    return (letter = attempt_.mesh.try_receive(member, attempt_.topic)).has_value();
  };
  attempt_.team.await(has_come, from, attempt_.deadline);
  return std::move(letter->packet);
}

bool MessageRoute::is_large(std::uint64_t total_bytes) const {
  return total_bytes >= large_share * attempt_.size();
}

// Every collective starts with these same messages, so calls that differ meet instead of hanging. It returns
// the sum of all members' bytes, from which each chooses the same algorithm.
std::uint64_t MessageRoute::call_roll(std::uint64_t bytes) {
  const Tree tree = fold_tree(attempt_);
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child) {
    PacketReader in(receive(child->first));
    bytes += in.get<std::uint64_t>();
    attempt_.call.check_against(attempt_.ranks[attempt_.me], in.raw(in.bytes_left()),
                                attempt_.ranks[child->first]);
  }
  if (tree.parent) {
    PacketWriter out;
    out.put(bytes);
    out.put_raw(attempt_.call.bytes());
    send(*tree.parent, out.finish());
    bytes = PacketReader(receive(*tree.parent)).get<std::uint64_t>();
  }
  for (const Tree::Branch& child : tree.children) send(child.first, raw(std::as_bytes(std::span(&bytes, 1))));
  return bytes;
}

Packet MessageRoute::spread(Packet packet, std::size_t root) {
  const RootedTree tree(attempt_, root);
  if (tree.parent) packet = receive(tree.position(*tree.parent));
  for (const Tree::Branch& child : tree.children) send(tree.position(child.first), packet);
  return packet;
}

Packet MessageRoute::deal(std::vector<Packet> packets, bool large) {
  if (large && !attempt_.is_root()) return receive(attempt_.root);
  if (large) {
    for (std::size_t position = 0; position < packets.size(); ++position) {
      if (position != attempt_.me) send(position, packets[position]);
    }
    return std::move(packets[attempt_.me]);
  }
  const RootedTree tree(attempt_, attempt_.root);
  if (tree.parent) {
    unbundle(receive(tree.position(*tree.parent)), packets);
  } else {
    std::rotate(packets.begin(), packets.begin() + static_cast<std::ptrdiff_t>(attempt_.root), packets.end());
  }
  for (const Tree::Branch& child : tree.children) {
    const std::size_t kept = packets.size() - (child.end - child.first);
    send(tree.position(child.first), bundle(std::span(packets).subspan(kept)));
    packets.resize(kept);
  }
  return std::move(packets.front());
}

std::vector<Packet> MessageRoute::collect(Packet packet, Audience audience, bool large) {
  const std::size_t size = attempt_.size();
  const std::size_t me = attempt_.me;
  std::vector<Packet> packets;
  if (large && audience == Audience::all) {
    packets.resize(size);
    packets[me] = std::move(packet);
    for (std::size_t step = 0; step + 1 < size; ++step) {
      send((me + 1) % size, packets[(me + size - step) % size]);
      packets[(me + size - step - 1) % size] = receive((me + size - 1) % size);
    }
    return packets;
  }
  if (large) {
    if (!attempt_.is_root()) send(attempt_.root, packet);
    for (std::size_t position = 0; attempt_.is_root() && position < size; ++position) {
      packets.push_back(position == me ? packet : receive(position));
    }
    return packets;
  }

  const RootedTree tree(attempt_, attempt_.root);
  packets.push_back(std::move(packet));
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child) {
    unbundle(receive(tree.position(child->first)), packets);
  }
  if (tree.parent) {
    send(tree.position(*tree.parent), bundle(std::exchange(packets, {})));
  } else {
    std::rotate(packets.begin(), packets.end() - static_cast<std::ptrdiff_t>(attempt_.root), packets.end());
  }
  if (audience == Audience::all) unbundle(spread(bundle(std::exchange(packets, {})), attempt_.root), packets);
  return packets;
}

Value MessageRoute::broadcast(const Value& value, const Target* target) {
  Packet packet = attempt_.is_root() ? encode_borrowing(value) : Packet();
  call_roll(0);
  return land(decode(spread(std::move(packet), attempt_.root)), target, attempt_.ranks[attempt_.root]);
}

Value MessageRoute::scatter(std::span<const Value* const> values, const Target* target) {
  std::vector<Packet> packets;
  std::uint64_t bytes = 0;
  for (const Value* value : values) bytes += packets.emplace_back(encode_borrowing(*value)).size();
  const bool large = is_large(call_roll(bytes));
  return land(decode(deal(std::move(packets), large)), target, attempt_.ranks[attempt_.root]);
}

std::vector<Value> MessageRoute::gather(const Value& value, Audience audience,
                                        std::span<const Target* const> targets) {
  Packet own = encode_borrowing(value);
  const bool large = is_large(call_roll(own.size()));
  std::vector<Value> values;
  for (Packet& packet : collect(std::move(own), audience, large)) {
    const std::size_t position = values.size();
    values.push_back(land(decode(std::move(packet)), targets.empty() ? nullptr : targets[position],
                          attempt_.ranks[position]));
  }
  return values;
}

// The fold's tree ends at the first member. Those outside the audience wait too, to learn of a failed merge.
Packet MessageRoute::hand_down(Packet result, Audience audience) {
  if (audience == Audience::all) return spread(std::move(result), 0);
  spread({}, 0);
  if (attempt_.root == 0) return result;
  if (attempt_.me == 0) send(attempt_.root, result);
  return attempt_.is_root() ? receive(0) : Packet();
}

Value MessageRoute::reduce(const Value& value, const Reducer& reducer, Audience audience) {
  call_roll(0);
  const Tree tree = fold_tree(attempt_);
  Value partial = value;
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child) {
    partial = reducer.merge(partial, decode(receive(child->first)), attempt_.ranks[attempt_.me],
                            attempt_.ranks[child->first]);
  }
  Packet packet = encode_borrowing(partial);
  if (tree.parent) send(*tree.parent, std::exchange(packet, {}));
  packet = hand_down(std::move(packet), audience);
  return audience == Audience::all || attempt_.is_root() ? decode(std::move(packet)) : Value();
}

void MessageRoute::reduce(Op op, DType dtype, ByteView input, std::byte* output, Audience audience) {
  call_roll(0);
  if (is_large(input.size())) return reduce_in_slices(op, dtype, input, output, audience);
  const Tree tree = fold_tree(attempt_);
  Bytes partial(input);
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child) {
    combine(op, dtype, partial.data(), receive(child->first).body.view().data(),
            {partial.data(), partial.size()});
  }
  Packet packet{Blob::own(std::move(partial)), {}};
  if (tree.parent) send(*tree.parent, packet);
  packet = hand_down(std::move(packet), audience);
  if (output != nullptr) packet.body.read(0, {output, input.size()});
}

// Each member reduces one slice of all inputs. A ring could not keep the tree's order, but direct sends move
// no more bytes.
void MessageRoute::reduce_in_slices(Op op, DType dtype, ByteView input, std::byte* output,
                                    Audience audience) {
  const std::size_t size = attempt_.size();
  const std::size_t me = attempt_.me;
  const std::size_t count = input.size() / size_of(dtype);
  const auto start = [&](std::size_t position) { return count * position / size * size_of(dtype); };
  const auto slice = [&](std::size_t position) {
    return input.subspan(start(position), start(position + 1) - start(position));
  };

  std::vector<Packet> parts(size);
  std::vector<const std::byte*> sources(size, slice(me).data());
  for (std::size_t step = 1; step < size; ++step) {
    send((me + step) % size, raw(slice((me + step) % size)));
    const std::size_t from = (me + size - step) % size;
    parts[from] = receive(from);
    sources[from] = parts[from].body.view().data();
  }
  Bytes reduced(slice(me).size());
  combine_tree(op, dtype, sources, attempt_.ranks, {reduced.data(), reduced.size()});
  parts.clear();
  parts = collect({Blob::own(std::move(reduced)), {}}, audience, true);
  for (std::size_t position = 0; position < parts.size(); ++position) {
    parts[position].body.read(0, {output + start(position), slice(position).size()});
  }
}

}  // namespace fanfold::detail

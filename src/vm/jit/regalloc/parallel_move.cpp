#include "vm/jit/regalloc/parallel_move.h"

#include <algorithm>

namespace skep::jit {

std::vector<Move> sequence_moves(std::vector<Move> moves, Location spare) {
  std::erase_if(moves, [](const Move& move) {
    return move.to == move.from || move.to.is(Location::Kind::kNone);
  });
  if (moves.size() < 2) return moves;
  // By move: how many others have yet to read what it overwrites.
  SmallVector<std::uint32_t, 15> readers;
  for (const Move& move : moves) readers.push_back(std::ranges::count(moves, move.to, &Move::from));
  constexpr std::uint32_t kDone = ~0U;
  std::vector<Move> sequence;
  sequence.reserve(moves.size() + 1);
  for (std::size_t left = moves.size(); left > 0; --left) {
    std::size_t ready = std::ranges::find(readers, 0) - readers.begin();
    if (ready == moves.size()) {
      for (ready = 0; readers[ready] == kDone;) ++ready;
      sequence.push_back({spare, moves[ready].to});
      for (Move& move : moves) {
        if (move.from == moves[ready].to) move.from = spare;
      }
    }
    sequence.push_back(moves[ready]);
    readers[ready] = kDone;
    const std::size_t freed =
        std::ranges::find(moves, moves[ready].from, &Move::to) - moves.begin();
    if (freed < moves.size() && readers[freed] != kDone) --readers[freed];
  }
  return sequence;
}

}  // namespace skep::jit

// Pruning: a path stops where an earlier state, already proved safe, covers it.
//
// At a prune point the state is compared with the checkpoints saved there, newest first. If none
// matches, it is saved, but only after 2 jumps and 8 instructions since the last save. A checkpoint
// counts the paths below it that are still open, and is proved when none is left. One that misses
// too often is evicted. These figures are the kernel's, since they decide its count.
//
// A checkpoint that is still open proves nothing, so meeting it again unchanged is an infinite
// loop. The exception is a loop that ends at run time anyway, such as an iterator's. Inside one,
// the read and precision marks are not complete until the loop's head is done, so its checkpoints
// are matched by their ranges and without trusting the marks. Newer kernels find loops before the
// walk; see scc_visits.cpp.

#include "verifier/walk/pruning.h"

#include <algorithm>
#include <utility>

namespace skep::verifier {
namespace {

Checkpoint* find_outermost(Checkpoint* head) {
  while (head != nullptr && head->loop_head != nullptr && head->loop_head != head)
    head = head->loop_head;
  return head;
}

// Its marks may still grow while a loop that it is part of is being walked.
bool is_in_open_loop(const Checkpoint& saved) {
  const Checkpoint* head = find_outermost(saved.loop_head);
  return (head != nullptr && head->open_paths > 0) || awaits_marks(saved);
}

bool iterators_have_advanced(const State& saved, const State& now) {
  for (std::size_t frame = 0; frame < saved.frames.size(); ++frame) {
    const std::vector<Slot>& stack = saved.frames[frame].stack;
    for (std::size_t slot = 0; slot < stack.size(); ++slot) {
      const Register& iterator = stack[slot].held;
      if (stack[slot].is(Byte::kIterator) && iterator.offset == 0 &&
          iterator.owner != now.frames[frame].stack[slot].held.owner)
        return true;
    }
  }
  return false;
}

void clear_lone_ids(State& state) {
  std::vector<std::uint32_t> ids;
  state.for_each_register([&](const Register& each) {
    if (each.is_scalar() && each.id != 0) ids.push_back(each.id & ~kAddConst);
  });
  state.for_each_register([&](Register& each) {
    if (each.is_scalar() && each.id != 0 && std::ranges::count(ids, each.id & ~kAddConst) == 1)
      each.id = each.offset = 0;
  });
}

}  // namespace

Pruner::Pruner(Path& path, Statistics& statistics)
    : path_(path),
      statistics_(statistics),
      matcher_(path.subject, path.sites),
      scc_visits_(path),
      buckets_(path.sites.size()) {}

Pruner::Bucket& Pruner::bucket_at(std::uint32_t slot, const State& state) {
  return buckets_[(slot ^ state.top().call_site) % buckets_.size()];
}

// `member` is null for the current path, which lies below every checkpoint.
void Pruner::join_loop(Checkpoint*& head, const Checkpoint* member, Checkpoint& target) {
  if (path_.has(Feature::kSccBackedges)) return;
  const Checkpoint* own = head != nullptr ? find_outermost(head) : member;
  const Checkpoint* outermost =
      target.loop_head != nullptr ? find_outermost(target.loop_head) : &target;
  if (outermost->open_paths == 0 || (own != nullptr && outermost->depth > own->depth)) return;
  head = &target;
  target.is_loop_head = true;
}

// An explanation names the first difference, so it takes no short cut.
bool Pruner::covers_now(Checkpoint& saved, Strictness strictness) {
  if (!on_miss &&
      matcher_.differ_at(saved.last_difference, saved.state, path_.now, path_.slot, strictness))
    return false;
  if (matcher_.states_equal(saved.state, path_.now, path_.slot, strictness)) return true;
  if (matcher_.difference) saved.last_difference = *matcher_.difference;
  return false;
}

// A checkpoint that is still open is not proved safe, so only a loop that is known to end may stop
// at it. Any other that comes back unchanged never ends.
bool Pruner::closes_loop(Checkpoint& saved) {
  const State& now = path_.now;
  const Site& site = path_.sites[path_.slot];
  const auto matches = [&](Strictness strictness) { return covers_now(saved, strictness); };
  if (saved.state.frames[0].role == Role::kAsyncCallback &&
      saved.state.frames[0].generation != now.frames[0].generation)
    return false;
  if (site.calls_back && site.forces_checkpoint) return matches(Strictness::kRanges);
  if (site.forces_checkpoint &&
      (site.advances_iterator || saved.state.loop_rounds != now.loop_rounds) &&
      matches(Strictness::kRanges)) {
    if (site.advances_iterator) {
      const Register& pointer = now.top().registers[1];
      const auto iterator_in = [&](const State& state) -> const Register& {
        return state.frames[pointer.subject].stack[(-pointer.fixed_offset() - 1) / 8].held;
      };
      const bool is_another = iterator_in(now).ref_obj_id != iterator_in(saved.state).ref_obj_id;
      if (iterator_in(now).offset != 0 || (is_another && path_.has(Feature::kIteratorIdentity)))
        return false;
    }
    join_loop(loop_head_, nullptr, saved);
    return true;
  }
  const auto looks_same = [](const Register& a, const Register& b) {
    return a.kind == b.kind && a.id == b.id && a.offset == b.offset && a.value == b.value;
  };
  const bool may_be_stuck =
      !site.advances_iterator && saved.state.loop_rounds == now.loop_rounds &&
      std::ranges::equal(saved.state.top().registers, now.top().registers, looks_same);
  if (may_be_stuck &&
      matches(path_.has(Feature::kExactLoopStates) ? Strictness::kExact : Strictness::kSafety) &&
      !iterators_have_advanced(saved.state, now)) {
    throw Rejection{
        .cause =
            "this loop may never end: it comes round with nothing changed that the verifier tracks",
        .advice = "count its rounds up to a constant, or use bpf_loop()",
        .diagnostic = invalid("infinite loop detected at insn {}", path_.slot)};
  }
  return false;
}

bool Pruner::matches_finished(Checkpoint& saved) {
  const bool is_in_loop = is_in_open_loop(saved);
  if (!covers_now(saved, is_in_loop ? Strictness::kRanges : Strictness::kSafety)) return false;
  if (is_in_loop && saved.loop_head != nullptr)
    join_loop(loop_head_, nullptr, *find_outermost(saved.loop_head));
  return true;
}

// Returns whether the checkpoint has missed so often that it is not worth keeping.
bool Pruner::count_miss(Checkpoint& saved, bool would_save) {
  if (would_save) ++saved.misses;
  const std::uint32_t patience =
      path_.sites[path_.slot].forces_checkpoint && saved.open_paths > 0 ? 64 : 3;
  if (saved.misses <= patience * (saved.hits + 1)) return false;
  saved.is_evicted = true;
  if (!path_.has(Feature::kPeakStatesMaximum) && saved.is_cleaned && !saved.is_loop_head)
    --statistics_.peak_states;
  if (saved.open_paths == 0) discard(saved);
  return true;
}

void Pruner::discard(Checkpoint& saved) {
  if (awaits_marks(saved)) return;
  saved.state.frames = std::vector<Frame>();
  --kept_;
}

void Pruner::stop_at(Checkpoint& saved) {
  ++saved.hits;
  path_.begin_step();
  path_.liveness.inherit(path_.now, saved.state);
  path_.precision.inherit(path_.now, saved.state, path_.liveness.uses_marks());
  const bool is_round = !path_.sites[path_.slot].calls_back || path_.has(Feature::kCallbackSccs);
  if (saved.open_paths > 0 ? is_round : awaits_marks(saved)) scc_visits_.add_backedge(saved);
  note_peak();
}

void Pruner::note_peak() {
  if (!path_.has(Feature::kPeakStatesMaximum)) return;
  statistics_.peak_states =
      std::max<std::uint32_t>(statistics_.peak_states, kept_ + scc_visits_.count_backedges());
}

bool Pruner::visit() {
  constexpr std::uint32_t kLongHistory = 40;
  State& now = path_.now;
  const std::uint32_t jumps = jumps_ - jumps_at_save_;
  const std::uint32_t processed = statistics_.processed - processed_at_save_;
  const bool must_save =
      path_.sites[path_.slot].forces_checkpoint ||
      (now.history > kLongHistory && path_.has(Feature::kLongHistoryCheckpoints));
  bool would_save = must_save || (jumps >= 2 && processed >= 8);

  path_.liveness.clean_ahead(now, path_.slot);
  Bucket& bucket = bucket_at(path_.slot, now);
  for (Checkpoint* saved : path_.liveness.is_known_ahead() ? std::span<Checkpoint*>() : bucket) {
    if (!saved->is_cleaned && saved->open_paths == 0 && saved->slot == path_.slot &&
        !is_in_open_loop(*saved) && have_same_calls(saved->state, now))
      path_.liveness.clean(*saved);
  }
  const std::uint32_t listed = bucket.size();
  std::optional<std::pair<Checkpoint*, Place>> missed;
  for (std::size_t index = listed; index-- > 0;) {
    Checkpoint& saved = *bucket[index];
    if (saved.slot != path_.slot) continue;
    if (saved.open_paths > 0 ? closes_loop(saved) : matches_finished(saved)) {
      stop_at(saved);
      return true;
    }
    // A loop's rounds seldom match each other, so they are saved less often.
    if (saved.open_paths > 0 && !must_save && jumps < 20 && processed < 100) would_save = false;
    if (count_miss(saved, would_save)) {
      bucket.erase(bucket.begin() + static_cast<std::ptrdiff_t>(index));
    } else if (saved.open_paths == 0 && matcher_.difference && !missed) {
      missed = {&saved, *matcher_.difference};
    }
  }
  if (missed && on_miss) on_miss(*missed->first, missed->second);
  statistics_.max_states_per_instruction = std::max(statistics_.max_states_per_instruction, listed);
  if (would_save) save(bucket);
  return false;
}

void Pruner::save(Bucket& bucket) {
  State& now = path_.now;
  ++statistics_.total_states;
  ++kept_;
  if (!path_.has(Feature::kPeakStatesMaximum)) ++statistics_.peak_states;
  note_peak();
  jumps_at_save_ = jumps_;
  processed_at_save_ = statistics_.processed;
  if (path_.has(Feature::kImpreciseCheckpoints))
    now.for_each_register([](Register& each) { each.precise = false; });
  if (path_.has(Feature::kSingularIdsCleared)) clear_lone_ids(now);

  Checkpoint& saved = checkpoints_.emplace_back(
      Checkpoint{.state = now,
                 .slot = path_.slot,
                 .trace_start = static_cast<std::uint32_t>(path_.precision.start_of_steps(now)),
                 .trace_end = static_cast<std::uint32_t>(path_.precision.trace.size()),
                 .depth = depth()});
  bucket.push_back(&saved);
  if (path_.has(Feature::kSccBackedges)) scc_visits_.enter(saved);
  now.parent = &saved;
  now.history = 0;
  Liveness::branch_off(now, saved.state);
}

void Pruner::end_path() {
  path_.liveness.end_path(path_.now);
  Checkpoint* head = std::exchange(loop_head_, nullptr);
  for (Checkpoint* saved = path_.now.parent; saved != nullptr; saved = saved->state.parent) {
    if (head != nullptr) join_loop(saved->loop_head, saved, *head);
    if (--saved->open_paths > 0) return;
    scc_visits_.leave(*saved);
    if (saved->is_evicted) discard(*saved);
    head = saved->loop_head;
  }
}

void Pruner::widen(State& state, std::uint32_t slot, std::uint32_t below_depth) {
  const Bucket& bucket = bucket_at(slot, state);
  const auto earlier = std::find_if(bucket.rbegin(), bucket.rend(), [&](const Checkpoint* saved) {
    return saved->slot == slot && saved->open_paths > 0 && saved->depth < below_depth &&
           have_same_calls(saved->state, state);
  });
  if (earlier != bucket.rend()) matcher_.widen((*earlier)->state, state);
}

void Pruner::forget_all() {
  for (Bucket& bucket : buckets_) bucket.clear();
  scc_visits_.clear();
  checkpoints_.clear();
}

}  // namespace skep::verifier

#include "verifier/walk/path.h"

#include <algorithm>
#include <utility>

namespace skep::verifier {

Path::Path(const Subject& verified, std::uint32_t cpu_count)
    : subject(verified),
      survey(survey_program(verified)),
      math(verified.kernel),
      cpus(cpu_count),
      liveness(verified, survey),
      precision(verified, survey),
      stack_depths(verified.program.functions.size()),
      scalars_start_precise_(!has(Feature::kImpreciseCheckpoints) && stack_depths.size() > 1) {}

Frame make_frame(std::uint32_t function, std::uint32_t depth, std::uint32_t call_site) {
  Frame frame{.subprogram = function, .call_site = call_site};
  frame.registers[kFrameRegister] = Register::pointer(Kind::kPtrToStack, depth);
  return frame;
}

Register& Path::read(std::uint8_t r) {
  if (at(r).is(Kind::kNotInit)) {
    const std::string_view why =
        r == 0 ? "a function must return a value on every path"
               : "a call leaves r1 to r5 unset; does a prototype lack an argument?";
    blame(denied("R{} !read_ok", r), r, r <= kArgumentCount ? why : advice::kNone,
          "r{} is read before it is set", r);
  }
  if (r != kFrameRegister) liveness.read(now.top().marks[r]);
  return at(r);
}

Register& Path::write(std::uint8_t r, const Register& value) {
  if (r == kFrameRegister)
    reject(denied("frame pointer is read only"), "r10, the frame pointer, is read-only");
  now.top().marks[r].written = true;
  Register& written = at(r) = value;
  if (written.origin == kNoSlot) written.origin = slot;
  return written;
}

Register Path::make_scalar(const Scalar& value) const {
  return {.kind = Kind::kScalar, .precise = scalars_start_precise_, .origin = slot, .value = value};
}

void Path::forget_caller_saved() {
  Frame& frame = now.top();
  for (std::uint8_t r = 0; r <= kArgumentCount; ++r) {
    if (!frame.registers[r].is(Kind::kNotInit)) frame.registers[r] = {};
    frame.registers[r].origin = slot;
    frame.marks[r].written = true;
  }
}

void Path::begin_step() {
  precision.trace.push_back({.slot = slot});
  is_step_noted_ = false;
  if (sites[slot].is_jump_target) annotate_step();
}

Step& Path::annotate_step() {
  if (!std::exchange(is_step_noted_, true)) ++now.history;
  return precision.trace.back();
}

void Path::link_copies(Register& source) {
  if (!source.is_scalar() || !has(Feature::kScalarIds)) return;
  if ((source.id & kAddConst) != 0) source.id = source.offset = 0;
  if (source.id == 0 && !(source.value.is_constant() && has(Feature::kNoIdsForConstants)))
    source.id = make_id();
}

std::uint32_t Path::acquire() { return now.references.emplace_back(Reference{make_id(), slot}).id; }

bool Path::release(std::uint32_t ref_obj_id) {
  const auto held = std::ranges::find(now.references, ref_obj_id, &Reference::id);
  if (held == now.references.end()) return false;
  *held = now.references.back();
  now.references.pop_back();
  now.for_each_register([&](Register& each) {
    if (each.ref_obj_id == ref_obj_id) each = make_scalar();
  });
  return true;
}

Path::Branch& Path::add_branch(std::uint32_t target) {
  constexpr std::size_t kMostWaiting = 8192;
  if (waiting_ == kMostWaiting) {
    throw Rejection{
        .cause = fmt::format("more than {} branches wait to be walked", kMostWaiting),
        .advice = "a loop with a branch in it runs too often; lower its bound, or use bpf_loop()",
        .diagnostic =
            with_error(EFAULT, "The sequence of {} jumps is too complex.", kMostWaiting + 1)};
  }
  if (waiting_ == branches_.size()) branches_.emplace_back();
  Branch& branch = branches_[waiting_++];
  branch.slot = target;
  branch.begun_by = slot;
  branch.trace_end = precision.trace.size();
  branch.path_start = precision.path_start;
  return branch;
}

State& Path::fork(std::uint32_t target) {
  State& copy = add_branch(target).state = now;
  if (now.parent != nullptr) ++now.parent->open_paths;
  return copy;
}

void Path::fork_apart(State state, std::uint32_t target) {
  Branch& branch = add_branch(target);
  branch.state = std::move(state);
  branch.path_start = branch.trace_end;
}

bool Path::resume() {
  if (waiting_ == 0) return false;
  Branch& branch = branches_[--waiting_];
  std::swap(now, branch.state);
  slot = branch.slot;
  begun_by = branch.begun_by;
  precision.trace.resize(branch.trace_end);
  precision.path_start = branch.path_start;
  return true;
}

}  // namespace skep::verifier

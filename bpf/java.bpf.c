#include "java.h"

#include "native.h"

INLINE const struct java_code_heap* find_heap(const struct java_facts* at, __u64 address) {
  // They are in order.
  __u64 index = (at->heaps[1].start - 1 - address) >> 63;
  OPAQUE(index);
  index += (at->heaps[2].start - 1 - address) >> 63;
  OPAQUE(index);
  if (index >= JAVA_CODE_HEAPS) return 0;
  const struct java_code_heap* heap = &at->heaps[index];
  return address - heap->start < heap->bytes ? heap : 0;
}

// 0 for free space.
INLINE __u64 find_blob(const struct java_facts* at, const struct java_code_heap* heap,
                       __u64 address) {
  enum { MOST_HOPS = 12 };
  __u64 segment = (address - heap->start) >> at->segment_bits;
#pragma unroll
  for (int hop = 0; hop < MOST_HOPS; ++hop) segment -= user_byte(heap->segment_map + segment);
  if (user_byte(heap->segment_map + segment)) return 0;
  return heap->start + (segment << at->segment_bits) + at->block_header_bytes;
}

INLINE enum outcome step_interpreted(struct walk* walk) {
  enum { CALLERS_SP = -8, METHOD = -24, BYTECODE = -64 };
  __u64* general = walk->registers.general;
  const __u64 bp = general[RBP];
  const __u64 callers_sp = bp == general[RSP] ? general[R13] : stack_word(walk, bp + CALLERS_SP);
  if (general[RSP] <= bp + BYTECODE) {  // Or else it is still being built.
    __u64* words = add_frame(walk, COMPILED_FRAME, 0, 2);
    words[0] = stack_word(walk, bp + METHOD);
    words[1] = walk->was_interrupted ? general[R13] : stack_word(walk, bp + BYTECODE);
  }
  const enum outcome outcome = follow_frame_pointer(walk);
  general[RSP] = callers_sp;
  return outcome;
}

// How many bytes lie between the stack pointer and the return address in a method that is being
// entered or left, by the instructions there; or -1 if its frame is whole.
INLINE long measure_partial_frame(struct walk* walk, int is_entering) {
  const __u8* code = (const __u8*)walk->scratch + 1;
  read_user(walk->scratch, 16, walk->registers.pc - 1);
  const __u32 start = code[0] | code[1] << 8 | code[2] << 16;
  if (is_entering) {
    const int has_made_room =
        code[-1] != 0x55 && (start == 0x6c8948 || start == 0xac8948 || start == 0x7f8141 ||
                             code[0] == 0x74 || code[0] == 0xe8);
    if (has_made_room || (start & 0xffff) == 0x850f)
      return -1;                      // It saves rbp, or is at its entry barrier.
    return code[-1] == 0x55 ? 8 : 0;  // push rbp
  }
  if (code[0] == 0x5d) return 8;  // pop rbp
  // ret, and the polls for a safepoint before it
  const int is_leaving =
      code[0] == 0xc3 || (start == 0x028541 && code[3] == 0xc3) ||
      ((start & 0xffff) == 0x870f && code[6] == 0xc3) || (start == 0x978b4d && code[10] == 0xc3) ||
      (start == 0x673b49 && code[10] == 0xc3) || (start == 0xa73b49 && code[13] == 0xc3);
  return is_leaving ? 0 : -1;
}

INLINE enum outcome step_java(struct walk* walk, int may_be_partial) {
  const struct java_facts* at = FACTS(walk, java);
  __u64* general = walk->registers.general;
  const __u64 address = running_address(walk);
  const struct java_code_heap* heap = find_heap(at, address);
  if (!heap) return may_be_partial ? UNDER_WAY : step_native(walk);
  if (address - at->interpreter_start < at->interpreter_bytes) return step_interpreted(walk);
  if (walk->registers.pc == at->call_stub_return) return follow_frame_pointer(walk);
  const __u64 blob = find_blob(at, heap, address);
  if (!blob) return UNREADABLE_RUNTIME;
  __u64* words = add_frame(walk, COMPILED_FRAME, address, 2);
  words[0] = blob;
  words[1] = user_half(blob + at->blob_compile_id);

  const __u64 sp = general[RSP];
  const __s64 frame_bytes = (__s64)(__s32)user_half(blob + at->blob_frame_words) * 8;
  if (frame_bytes <= 0) {
    // A stub has a frame pointer, or no frame at all.
    if (!may_be_partial || !find_heap(at, stack_word(walk, sp))) return follow_frame_pointer(walk);
    return return_to(walk, sp + 8, sp);
  }
  if (may_be_partial) {
    const __u64 code = at->blob_code_is_offset ? blob + user_half(blob + at->blob_code)
                                               : user_word(blob + at->blob_code);
    const long bytes = measure_partial_frame(
        walk, (__s64)(address - code) < (__s16)user_half(blob + at->blob_frame_complete));
    restore(walk, &general[RBP], sp - 8, bytes > 0 ? bytes : 0);
    if (bytes >= 0) return return_to(walk, sp + bytes + 8, sp + bytes);
  }
  general[RBP] = stack_word(walk, sp + frame_bytes - 16);
  return return_to(walk, sp + frame_bytes, sp + frame_bytes - 8);
}

INLINE enum outcome step(struct walk* walk) { return step_java(walk, 0); }

// Only the innermost frame gets the costly look at its instructions.
SECTION("perf_event") int walk_java(void* context) {
  struct walk* walk = find(&walks, current_cpu());
  if (!walk) return 0;
  const enum outcome outcome = walk->trace.header.length ? UNDER_WAY : step_java(walk, 1);
  if (outcome != UNDER_WAY) return finish(context, walk, outcome);
  return walk_stack(context, step, FRAMES_IN_A_CALL / 2);
}

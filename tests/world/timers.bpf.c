#include "expect.h"

struct bpf_wq {
  __u64 opaque[2];
};
struct bpf_task_work {
  __u64 opaque;
};
struct task_struct {
} KERNEL_TYPE;

typedef int (*Work)(void*, int*, void*);
extern int bpf_timer_cancel_async(struct bpf_timer*) __ksym;
extern int bpf_wq_init(struct bpf_wq*, void*, unsigned) __ksym;
extern int bpf_wq_set_callback(struct bpf_wq*, Work, unsigned) __ksym;
extern int bpf_wq_start(struct bpf_wq*, unsigned) __ksym;
struct bpf_map {
} KERNEL_TYPE;
typedef int (*TaskWork)(struct bpf_map*, void*, void*);
extern int bpf_task_work_schedule_resume(struct task_struct*, struct bpf_task_work*, void*,
                                         TaskWork) __ksym;
extern int bpf_task_work_schedule_signal(struct task_struct*, struct bpf_task_work*, void*,
                                         TaskWork) __ksym;

enum { kMonotonic = 1, kAbsolute = 1 };
static const __u64 kSecond = 1000000000;

struct alarm {
  struct bpf_timer timer;
  __u64 period;
  __u64 fired_at;
  int fired;
};

struct job {
  struct bpf_wq work;
};

struct chore {
  struct bpf_task_work work;
};

MAP(alarms, BPF_MAP_TYPE_HASH, int, struct alarm, 8);
MAP(jobs, BPF_MAP_TYPE_ARRAY, int, struct job, 4);
MAP(chores, BPF_MAP_TYPE_ARRAY, int, struct chore, 2);

int key;
__u64 delay;
__u64 flags;
long order;  // A digit for each callback: its key.

static int ring(void* map, int* own_key, struct alarm* alarm) {
  order = order * 10 + *own_key;
  ++alarm->fired;
  alarm->fired_at = bpf_ktime_get_ns();
  EXPECT(bpf_timer_cancel(&alarm->timer), -EDEADLK);
  if (alarm->period) bpf_timer_start(&alarm->timer, alarm->period, 0);
  return 0;
}

static __always_inline struct alarm* find_alarm(void) {
  struct alarm fresh = {};
  bpf_map_update_elem(&alarms, &key, &fresh, BPF_NOEXIST);
  return bpf_map_lookup_elem(&alarms, &key);
}

SEC("tc") int start(void* ctx) {
  struct alarm* alarm = find_alarm();
  REQUIRE(alarm);
  bpf_timer_init(&alarm->timer, &alarms, kMonotonic);
  bpf_timer_set_callback(&alarm->timer, ring);
  return bpf_timer_start(&alarm->timer, delay, flags);
}

SEC("tc") int statuses(void* ctx) {
  struct alarm* alarm = find_alarm();
  REQUIRE(alarm);
  struct bpf_timer* timer = &alarm->timer;
  EXPECT(bpf_timer_set_callback(timer, ring), -EINVAL);
  EXPECT(bpf_timer_cancel(timer), -EINVAL);
  EXPECT(bpf_timer_cancel_async(timer), -EINVAL);
  EXPECT(bpf_timer_init(timer, &alarms, 2), -EINVAL);
  EXPECT(bpf_timer_init(timer, &alarms, kMonotonic), 0);
  EXPECT(bpf_timer_init(timer, &alarms, kMonotonic), -EBUSY);
  EXPECT(bpf_timer_start(timer, kSecond, 0), -EINVAL);
  EXPECT(bpf_timer_set_callback(timer, ring), 0);
  EXPECT(bpf_timer_start(timer, kSecond, 4), -EINVAL);
  EXPECT(bpf_timer_start(timer, 100 * kSecond, 0), 0);
  EXPECT(bpf_timer_cancel_async(timer), 1);
  EXPECT(bpf_timer_start(timer, 100 * kSecond, 0), 0);
  EXPECT(bpf_timer_cancel(timer), 1);
  EXPECT(bpf_timer_cancel(timer), 0);
  EXPECT(bpf_timer_start(timer, kSecond, 0), -EINVAL);
  return wrong;
}

static int work(void* map, int* own_key, void* value) {
  order = order * 10 + *own_key;
  return 0;
}

SEC("tc") int queue(void* ctx) {
  struct job* job = bpf_map_lookup_elem(&jobs, &(int){3});
  REQUIRE(job);
  EXPECT(bpf_wq_start(&job->work, 0), -EINVAL);
  EXPECT(bpf_wq_init(&job->work, &jobs, 1), -EINVAL);
  EXPECT(bpf_wq_init(&job->work, &jobs, 0), 0);
  EXPECT(bpf_wq_start(&job->work, 0), -EINVAL);
  EXPECT(bpf_wq_set_callback(&job->work, work, 0), 0);
  EXPECT(bpf_wq_start(&job->work, 0), 0);
  return wrong;
}

static int do_chore(struct bpf_map* map, void* own_key, void* value) {
  order = order * 10 + *(int*)own_key;
  return 0;
}

SEC("syscall") int defer(void* ctx) {
  struct chore* chore = bpf_map_lookup_elem(&chores, &(int){1});
  REQUIRE(chore);
  struct task_struct* task = bpf_get_current_task_btf();
  EXPECT(bpf_task_work_schedule_resume(task, &chore->work, &chores, do_chore), 0);
  EXPECT(bpf_task_work_schedule_signal(task, &chore->work, &chores, do_chore), -EBUSY);
  return wrong;
}

#pragma once

#include "profiler/sample/perf_events.h"
#include "profiler/sample/perf_records.h"

namespace skep::profiler {

// What the samplers on perf events share: it follows tasks and their code by the kernel's records.
class PerfSampler : public Sampler {
 public:
  std::uint64_t advance() override;
  void stop() override;

 protected:
  PerfSampler(SamplerParts parts, PerfRecords::Filter filter);

  // After the deriving class has been made.
  void start();

  virtual void before_first_sample() {}
  virtual void on_sample(ByteReader& body) = 0;
  virtual void on_start(int /*pid*/, int /*tid*/, int /*parent_tid*/) {}
  virtual void on_rename(int /*tid*/, std::string_view /*name*/, bool /*is_exec*/) {}
  virtual void on_new_code(Process& /*process*/, std::uint64_t /*address*/) {}
  virtual void on_end(int /*tid*/, std::uint64_t /*time_ns*/) {}

  // Of files and names that may soon be gone.
  void keep_up() { must_keep_up_ = true; }

  const SamplerParts& parts() const { return parts_; }
  PerfEvents& events() { return events_; }
  PerfRecords& records() { return records_; }

 private:
  void prepare_targets();
  void handle(const PerfRecord& record);
  void on_loss(std::uint64_t records);
  void on_map(ByteReader& body, const UniqueFd* file);
  void on_name(ByteReader& body, bool is_exec);
  void on_fork(ByteReader& body);
  void choose_clock();

  SamplerParts parts_;
  PerfEvents events_;
  PerfRecords records_;
  bool must_keep_up_ = true;
  int unsampled_ = 0;  // What ending tasks have lately lost, beyond a fair part of the samples.
  bool is_fine_ = false;
  bool has_just_switched_ = false;
  bool has_lost_records_ = false;
  bool is_stopped_ = false;
};

}  // namespace skep::profiler

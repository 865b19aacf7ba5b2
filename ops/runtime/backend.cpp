// The ExecuTorch delegate. Its arguments are the inputs, the outputs, and then either one uint8
// tensor for each region or none: it then takes them from the temporary allocator.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/log.h>

#include "ports.h"

namespace cortex_m {
namespace {

namespace et = executorch::runtime;
using et::Error;

Error refuse([[maybe_unused]] const Failure &failure, Error error) {
  ET_LOG(Error, "CortexMBackend: %s%s%s: %s", failure.kernel, *failure.kernel ? ": " : "",
         failure.problem.subject, failure.problem.what);
  return error;
}

Error refuse_argument(const char *subject, const char *what) {
  return refuse({"", {subject, what}}, Error::InvalidArgument);
}

CallerTensor caller_tensor(et::EValue &value) {
  const executorch::aten::Tensor &tensor = value.toTensor();
  return {tensor.mutable_data_ptr(), static_cast<Type>(tensor.scalar_type()),
          static_cast<uint32_t>(tensor.dim()), tensor.sizes().data(), tensor.strides().data()};
}

Error find_regions(et::BackendExecutionContext &context, const Schedule &schedule,
                   et::Span<et::EValue *> given, uint8_t **regions) {
  for (uint32_t i = 0; i < schedule.region_count(); i++) {
    const uint32_t bytes = schedule.region_bytes(i);
    void *start = nullptr;
    if (!given.empty()) {
      const executorch::aten::Tensor &tensor = given[i]->toTensor();
      if (tensor.scalar_type() != executorch::aten::ScalarType::Byte || tensor.nbytes() < bytes) {
        return refuse_argument("the arena", "it is too small, or is not of uint8");
      }
      start = tensor.mutable_data_ptr();
    } else if (schedule.has_state()) {
      return refuse_argument("the state", "it cannot live in temporary memory");
    } else if (bytes) {
      if (context.get_temp_allocator())
        start = context.allocate(bytes, schedule.region_alignment());
      if (!start) {
        ET_LOG(Error, "CortexMBackend: the temporary allocator must have %u bytes for the arena",
               static_cast<unsigned>(bytes));
        return Error::MemoryAllocationFailed;
      }
    }
    regions[i] = static_cast<uint8_t *>(start);
  }
  const Failure failure = schedule.check_regions(regions);
  return failure ? refuse(failure, Error::InvalidArgument) : Error::Ok;
}

class Backend final : public et::BackendInterface {
 public:
  bool is_available() const override { return true; }

  // `processed` is not freed: the weights are used where they lie.
  et::Result<et::DelegateHandle *> init(et::BackendInitContext &context,
                                        et::FreeableBuffer *processed,
                                        et::ArrayRef<et::CompileSpec>) const override {
    Schedule schedule;
    if (const Failure failure = schedule.open(processed->data(), processed->size())) {
      return refuse(failure, Error::InvalidProgram);
    }
    const size_t bytes = sizeof schedule + sizeof(int32_t) * schedule.variable_count();
    void *const room = context.get_runtime_allocator()->allocate(bytes, alignof(Schedule));
    if (!room) return Error::MemoryAllocationFailed;
    Schedule *const kept = new (room) Schedule(schedule);
    if (const Failure failure = kept->check(reinterpret_cast<int32_t *>(kept + 1))) {
      return refuse(failure, Error::InvalidProgram);
    }
    return kept;
  }

  Error execute(et::BackendExecutionContext &context, et::DelegateHandle *handle,
                et::Span<et::EValue *> arguments) const override {
    Schedule &schedule = *static_cast<Schedule *>(handle);
    const uint32_t inputs = schedule.input_count(), ports = inputs + schedule.output_count();
    if (arguments.size() != ports && arguments.size() != ports + schedule.region_count()) {
      return refuse_argument("its arguments", "there are too many or too few");
    }
    for (uint32_t i = 0; i < arguments.size(); i++) {
      if (!arguments[i]->isTensor()) return refuse_argument("an argument", "it is not a tensor");
      if (i >= ports) continue;
      if (const char *what = mismatch(schedule, i, caller_tensor(*arguments[i]))) {
        return refuse_argument(i < inputs ? "an input" : "an output", what);
      }
    }
    uint8_t *regions[kMostRegions];
    const et::Span<et::EValue *> given(arguments.data() + ports, arguments.size() - ports);
    if (const Error error = find_regions(context, schedule, given, regions); error != Error::Ok) {
      return error;
    }
    for (uint32_t i = 0; i < inputs; i++) {
      write_input(schedule.port(i), regions, caller_tensor(*arguments[i]));
    }
    schedule.run(regions);
    for (uint32_t i = inputs; i < ports; i++) {
      read_output(schedule.port(i), regions, caller_tensor(*arguments[i]));
    }
    return Error::Ok;
  }
};

Backend backend;
const Error registered = et::register_backend({"CortexMBackend", &backend});

}  // namespace
}  // namespace cortex_m

#if !CM_ON_DEVICE
// For host_runtime.py, since ExecuTorch hands on only an error's number. Gives the kernel, the
// subject and what is wrong with it, and returns whether anything is.
extern "C" bool cortex_m_explain(const void *blob, size_t bytes, const char *parts[3]) {
  cortex_m::Schedule schedule;
  int32_t variables[cortex_m::kMostVariables];
  cortex_m::Failure failure = schedule.open(blob, bytes);
  if (!failure) failure = schedule.check(variables);
  parts[0] = failure.kernel, parts[1] = failure.problem.subject, parts[2] = failure.problem.what;
  return static_cast<bool>(failure);
}
#endif

"""From a `Program` to C: choose the calls, schedule them, plan memory, check the plan, emit."""

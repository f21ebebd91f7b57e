export type { Schedule, ScheduleContext, ScheduleGroup } from "./schedule.js";
export { SCHEDULERS, type SchedulerConfig, type SchedulerTypes } from "./schedulers.js";
export { withWarmup } from "./warmup.js";

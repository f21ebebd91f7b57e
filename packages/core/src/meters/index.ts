export { AverageMeter } from "./average-meter.js";
export { formatDuration } from "./format-duration.js";
export { type LogEveryOptions, MetricLogger, type MetricLoggerOptions } from "./metric-logger.js";
export {
  type MeterGroup,
  SmoothedValue,
  type SmoothedValueOptions,
  type SmoothedValueState,
} from "./smoothed-value.js";
export { StepTimer } from "./step-timer.js";
export { Timer } from "./timer.js";

export {
  type MeterGroup,
  SmoothedValue,
  type SmoothedValueOptions,
  type SmoothedValueState,
} from "./smoothed-value.js";

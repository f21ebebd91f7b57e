import { ConfigError } from "@treadle/core";
import { describeValue } from "@treadle/core/internal";
import type { Dataset, OpenDataset, ReadyData, StreamDataset } from "./dataset.js";
import { isReadyData } from "./schemas.js";

/** Brings the forms of ready data down to two: a dataset or a stream. */
export function toDataset(data: ReadyData, path: string): OpenDataset {
  if (!isReadyData(data)) {
    throw new ConfigError(
      `${path}: expected an array of samples, { length, get(index) } or a stream; got ${describeValue(data)}.`,
    );
  }
  if (Array.isArray(data)) return { length: data.length, get: (index) => data[index] };
  if (typeof data === "function") return { stream: data };
  if (typeof (data as Dataset).get === "function") {
    const { length } = data as Dataset;
    if (Number.isSafeInteger(length) && length >= 0) return data as Dataset;
    throw new ConfigError(
      `${path}: expected \`length\` to be the number of samples; got ${describeValue(length)}. ` +
        "For data of unknown length, give { stream() } in place of { length, get }.",
    );
  }
  if (typeof (data as StreamDataset).stream === "function") return data as StreamDataset;
  return { stream: () => data as Iterable<object> };
}

import { ConfigError, describeValue, didYouMean } from "../errors.js";
import { formatDuration } from "./format-duration.js";
import { type MeterGroup, SmoothedValue } from "./smoothed-value.js";
import { StepTimer } from "./step-timer.js";

/** A tensor of one element. Reading it waits for the engine. */
interface ScalarLike {
  readonly size: number;
  dataSync(): ArrayLike<number>;
}

/** Options of a `MetricLogger`. */
export interface MetricLoggerOptions {
  /** What stands between the parts of a line. Default: a tab. */
  delimiter?: string;
  /** Where `logEvery` sends its lines. Default: `console.log`. */
  print?: (line: string) => void;
  /** Bytes in use, such as `() => tf.memory().numBytes`. When given, lines show the largest reading as `max mem`. */
  memory?: () => number;
}

/** The header of `logEvery`'s lines, alone or with the number of items when they have no `length` or `size`. */
export type LogEveryOptions = string | { header?: string; total?: number };

/** Named meters for a hand-written loop, and progress lines that show them. */
export class MetricLogger {
  readonly #meters = new Map<string, SmoothedValue>();
  readonly #options: MetricLoggerOptions;

  constructor(options: MetricLoggerOptions = {}) {
    this.#options = options;
  }

  /** Every meter, in the order of first use. */
  get meters(): ReadonlyMap<string, SmoothedValue> {
    return this.#meters;
  }

  /** Adds each value, a mean over `n` things, to the meter of its name. Null and undefined are passed over. */
  update(values: Readonly<Record<string, number | ScalarLike | null | undefined>>, n = 1): void {
    const given = Object.entries(values).filter(([, value]) => value !== null && value !== undefined);
    for (const [name, value] of given.map(([name, value]) => [name, toNumber(name, value)] as const)) {
      (this.#meters.get(name) ?? this.addMeter(name)).update(value, n);
    }
  }

  /** Sets the meter of a name, to give it another window or format. */
  addMeter(name: string, meter = new SmoothedValue()): SmoothedValue {
    this.#meters.set(name, meter);
    return meter;
  }

  /** The meter of that name. An unknown name throws. */
  get(name: string): SmoothedValue {
    const meter = this.#meters.get(name);
    if (meter) return meter;
    const names = [...this.#meters.keys()];
    throw new Error(`No meter is named "${name}".${didYouMean(name, names)} There are: ${names.join(", ") || "none"}.`);
  }

  /** Sums the totals of every meter over processes, also of meters that only some have. Every process must call it. */
  synchronize(group: MeterGroup & { allGather<Value>(value: Value): Value[] }): void {
    for (const name of new Set(group.allGather([...this.#meters.keys()]).flat())) {
      (this.#meters.get(name) ?? this.addMeter(name)).synchronize(group);
    }
  }

  toString(): string {
    return [...this.#meters].map(([name, meter]) => `${name}: ${meter}`).join(this.#options.delimiter ?? "\t");
  }

  /**
   * Yields each item. After the first, every `every`-th from there and the last, it prints the position, the time left,
   * the meters, and the recent seconds per item and per wait for one. At the end it prints the total time.
   */
  logEvery<Item>(items: Iterable<Item>, every: number, options?: LogEveryOptions): Generator<Item, void>;
  logEvery<Item>(items: AsyncIterable<Item>, every: number, options?: LogEveryOptions): AsyncGenerator<Item, void>;
  logEvery<Item>(
    items: Iterable<Item> | AsyncIterable<Item>,
    every: number,
    options: LogEveryOptions = {},
  ): Generator<Item, void> | AsyncGenerator<Item, void> {
    if (!Number.isInteger(every) || every < 1) {
      throw new ConfigError(`logEvery: expected a whole number of items, 1 or more; got ${describeValue(every)}.`);
    }
    const { length, size } = items as { length?: number; size?: number };
    const { header = "", total = length ?? size } = typeof options === "string" ? { header: options } : options;
    const start = (): Progress => this.#track(header, every, typeof total === "number" ? total : undefined);
    return Symbol.iterator in Object(items)
      ? follow(items as Iterable<Item>, start)
      : followAsync(items as AsyncIterable<Item>, start);
  }

  #track(header: string, every: number, total: number | undefined): Progress {
    const { delimiter = "\t", print = console.log, memory } = this.#options;
    const timer = new StepTimer();
    let [index, printed, peakBytes] = [-1, -1, 0];
    const report = (): void => {
      printed = index;
      const parts = [
        header,
        total === undefined ? `[${index}]` : `[${String(index).padStart(String(total).length)}/${total}]`,
        total !== undefined && `eta: ${formatDuration(timer.avgSeconds * (total - index - 1))}`,
        this.toString(),
        `time: ${(timer.data.avg + timer.running.avg).toFixed(4)}`,
        `data: ${timer.data.avg.toFixed(4)}`,
        memory && `max mem: ${(peakBytes / 2 ** 20).toFixed(0)}`,
      ];
      print(parts.filter(Boolean).join(delimiter));
    };
    return {
      arrived: () => timer.tocData(),
      consumed() {
        timer.tocRunning();
        index++;
        if (memory) peakBytes = Math.max(peakBytes, memory());
        if (index % every === 0 || index + 1 === total) report();
      },
      ended() {
        if (printed < index) report();
        const each = timer.avgSeconds.toFixed(4);
        print(`${header} Total time: ${formatDuration(timer.totalSeconds)} (${each} s / it)`.trimStart());
      },
    };
  }
}

interface Progress {
  arrived(): void;
  consumed(): void;
  ended(): void;
}

function* follow<Item>(items: Iterable<Item>, start: () => Progress): Generator<Item, void> {
  const progress = start();
  for (const item of items) {
    progress.arrived();
    yield item;
    progress.consumed();
  }
  progress.ended();
}

async function* followAsync<Item>(items: AsyncIterable<Item>, start: () => Progress): AsyncGenerator<Item, void> {
  const progress = start();
  for await (const item of items) {
    progress.arrived();
    yield item;
    progress.consumed();
  }
  progress.ended();
}

function toNumber(name: string, value: unknown): number {
  if (typeof value === "number") return value;
  const tensor = value as ScalarLike;
  if (typeof tensor.dataSync === "function" && tensor.size === 1) return tensor.dataSync()[0];
  throw new TypeError(`Meter "${name}": expected a number or a tensor of one element; got ${describeValue(value)}.`);
}

import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { AverageMeter, formatDuration, MetricLogger, SmoothedValue, StepTimer, Timer } from "./index.js";

afterEach(() => vi.restoreAllMocks());

function fakeClock() {
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => now);
  return (seconds) => {
    now += seconds * 1000;
  };
}

/** A group whose other process contributes `others`, one array for each call. */
const groupWith = (...others) => ({
  allReduce(values) {
    for (const [index, value] of others.shift().entries()) values[index] += value;
  },
});

describe("SmoothedValue", () => {
  test("takes the lower middle, and weights only the global mean", () => {
    const meter = new SmoothedValue({ windowSize: 4 });
    expect([meter.median, meter.avg, meter.max, meter.value, meter.globalAvg]).toEqual([0, 0, 0, 0, 0]);
    meter.update(100, 6);
    for (const value of [4, 1, 3, 2]) meter.update(value);
    expect([meter.median, meter.avg, meter.max, meter.value, meter.globalAvg]).toEqual([2, 2.5, 4, 2, 61]);
    expect(`${meter}`).toBe("2.0000 (61.0000)");
    meter.synchronize(groupWith([390, 10]));
    expect([meter.globalAvg, meter.median]).toEqual([50, 2]);
    meter.update(Number.NaN, 0);
    expect([meter.globalAvg, meter.median]).toEqual([50, Number.NaN]);
  });

  test("agrees with the plain formulas after any restore", () => {
    const series = fc.array(fc.integer({ min: -99, max: 99 }), { minLength: 1, maxLength: 50 });
    const property = fc.property(series, fc.integer({ min: 1, max: 9 }), (values, windowSize) => {
      let meter = new SmoothedValue({ windowSize });
      for (const value of values) {
        meter.update(value);
        const state = meter.stateDict();
        meter = new SmoothedValue({ windowSize });
        meter.loadStateDict(state);
      }
      const recent = values.slice(-windowSize).sort((a, b) => a - b);
      expect([meter.median, meter.max]).toEqual([recent[Math.floor((recent.length - 1) / 2)], recent.at(-1)]);
      expect(meter.globalAvg).toBe(values.reduce((a, b) => a + b) / values.length);
    });
    fc.assert(property, { seed: 1 });
  });

  test("formats by template, and refuses a wrong one at once", () => {
    const meter = new SmoothedValue({ format: "{value:.2e} {global_avg:.1f} {max}" });
    meter.update(0.25);
    expect(`${meter}`).toBe("2.50e-1 0.3 0.25");
    expect(() => new SmoothedValue({ format: "{mdian:.4f}" })).toThrow(/Did you mean "median"/);
    expect(() => new SmoothedValue({ windowSize: 0 })).toThrow(/windowSize/);
  });
});

test("AverageMeter weights numbers and vectors", () => {
  const meter = new AverageMeter();
  meter.update(1, 3);
  meter.update(5);
  expect([meter.val, meter.sum, meter.count, meter.avg]).toEqual([5, 8, 4, 2]);
  expect(() => meter.update([1, 2])).toThrow(/new AverageMeter\(length\)/);
  meter.reset();
  expect([meter.val, meter.sum, meter.count, meter.avg]).toEqual([0, 0, 0, 0]);

  const perClass = new AverageMeter(2);
  perClass.update(Int32Array.of(1, 2));
  perClass.synchronize(groupWith([1, 3, 6]));
  expect([perClass.sum, perClass.avg]).toEqual([
    [4, 8],
    [2, 4],
  ]);
  expect(() => perClass.update([1])).toThrow(/expected 2 numbers/);
});

describe("MetricLogger", () => {
  test("makes meters on demand, reads scalar tensors and refuses the rest", () => {
    const logger = new MetricLogger({ delimiter: " | " });
    logger.update({ loss: 1, gone: null, acc: { size: 1, dataSync: () => [0.5] } });
    expect(() => logger.update({ loss: 9, name: "x" })).toThrow(/Meter "name": expected a number/);
    expect(`${logger}`).toBe("loss: 1.0000 (1.0000) | acc: 0.5000 (0.5000)");
    expect(() => logger.get("los")).toThrow(/Did you mean "loss"/);
  });

  test("synchronizes meters that only another process has, in one order", () => {
    const logger = new MetricLogger();
    logger.update({ loss: 1 }, 3);
    logger.synchronize({ ...groupWith([7, 1], [5, 1]), allGather: (own) => [["rare", "loss"], own] });
    expect([logger.get("loss").globalAvg, logger.get("rare").globalAvg]).toEqual([2, 7]);
  });

  test.each(["sync", "async"])("logEvery times a %s iterable", async (kind) => {
    const wait = fakeClock();
    const lines = [];
    const logger = new MetricLogger({ delimiter: "  ", print: (line) => lines.push(line), memory: () => 3 * 2 ** 20 });
    function* source() {
      for (let item = 0; item < 12; item++) yield wait(1) ?? item;
    }
    async function* asyncSource() {
      yield* source();
    }
    for await (const item of logger.logEvery(kind === "sync" ? source() : asyncSource(), 10, {
      header: "E",
      total: 12,
    })) {
      wait(9);
      logger.update({ loss: item });
    }
    expect(lines).toEqual([
      "E  [ 0/12]  eta: 0:01:50  loss: 0.0000 (0.0000)  time: 10.0000  data: 1.0000  max mem: 3",
      "E  [10/12]  eta: 0:00:10  loss: 5.0000 (5.0000)  time: 10.0000  data: 1.0000  max mem: 3",
      "E  [11/12]  eta: 0:00:00  loss: 5.0000 (5.5000)  time: 10.0000  data: 1.0000  max mem: 3",
      "E Total time: 0:02:00 (10.0000 s / it)",
    ]);
  });

  test("logEvery takes no items, an unknown number of them, and a loop that leaves early", () => {
    fakeClock();
    const lines = [];
    const logger = new MetricLogger({ print: (line) => lines.push(line.split("\t")[0]) });
    expect([...logger.logEvery([], 1, "none")]).toEqual([]);
    expect([...logger.logEvery([7, 8, 9].values(), 5)]).toEqual([7, 8, 9]);
    expect(lines).toEqual(["none Total time: 0:00:00 (0.0000 s / it)", "[0]", "[2]", expect.stringMatching(/^Total/)]);
    const source = (function* () {
      yield* [1, 2];
    })();
    for (const _ of logger.logEvery(source, 1)) break;
    expect(source.next().done).toBe(true);
  });
});

test("Timer leaves out its pauses", () => {
  const wait = fakeClock();
  const timer = new Timer();
  expect(() => timer.resume()).toThrow(/already running/);
  wait(2);
  timer.pause();
  expect(() => timer.pause()).toThrow(/already paused/);
  wait(50);
  timer.resume();
  wait(4);
  expect([timer.seconds, timer.avgSeconds, timer.isPaused]).toEqual([6, 3, false]);
});

test("StepTimer splits steps and estimates the rest", () => {
  const wait = fakeClock();
  const timer = new StepTimer();
  for (const [data, running] of [
    [1, 1],
    [3, 9],
  ]) {
    wait(100);
    timer.tic();
    wait(data);
    timer.tocData();
    wait(running);
    timer.tocRunning();
  }
  expect([timer.data.globalAvg, timer.running.globalAvg, timer.avgSeconds, timer.totalSeconds]).toEqual([2, 5, 7, 14]);
  expect(timer.eta(10)).toBeCloseTo(21, 10);
});

test("durations read as Python's timedelta", () => {
  const texts = ["0:00:59", "1:01:01", "1 day, 0:00:00", "2 days, 7:33:20"];
  expect([59.9, 3661, 86_400, 200_000].map(formatDuration)).toEqual(texts);
});

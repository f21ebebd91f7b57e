import fc from "fast-check";
import {
  ConfigError,
  createLogger,
  EventStorage,
  History,
  HOOKS,
  HookError,
  Pace,
  Registry,
  TrainerBase,
  z,
} from "treadle/core";
import { describe, expect, test, vi } from "vitest";
import { orderHooks } from "./order-hooks.js";

class Counter extends TrainerBase {
  seen = [];
  *batches(epoch) {
    for (let index = 0; index < 3; index++) yield `${epoch}.${index}`;
  }
  runStep() {
    this.seen.push(this.batch);
  }
}

const PHASES = ["beforeTrain", "beforeEpoch", "beforeStep", "afterStep", "afterEpoch", "afterTrain", "onError"];
const recorder = (log) => ({
  name: "recorder",
  ...Object.fromEntries(PHASES.map((phase) => [phase, async ({ step }) => log.push(`${phase} ${step}`)])),
});

describe("the loop", () => {
  test("calls hooks in the documented order, with the step already counted in afterStep", async () => {
    const log = [];
    await new Counter({ epochs: 1, hooks: [recorder(log)] }).train();
    const steps = [0, 1, 2].flatMap((step) => [`beforeStep ${step}`, `afterStep ${step + 1}`]);
    expect(log).toEqual(["beforeTrain 0", "beforeEpoch 0", ...steps, "afterEpoch 3", "afterTrain 3"]);
  });

  test("stops after the step, and a restored trainer or a second train() sees each batch once", async () => {
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 1, max: 9 }), async (last) => {
        const epochs = () => {
          let begun = 0;
          return {
            name: "epochs",
            beforeEpoch: () => begun++,
            stateDict: () => begun,
            loadStateDict: (saved) => {
              begun = saved;
            },
          };
        };
        const stopper = { name: "stop", afterStep: ({ step, stop }) => step === last && stop("enough") };
        const first = new Counter({ epochs: 3, hooks: [stopper, epochs()] });
        await first.train();
        const second = new Counter({ epochs: 3, hooks: [epochs()] });
        await second.restore(await first.snapshot());
        await second.train();
        expect(first.seen).toHaveLength(last);
        expect([...first.seen, ...second.seen]).toEqual([0, 1, 2].flatMap((e) => [0, 1, 2].map((i) => `${e}.${i}`)));
        await first.train();
        expect(first.seen.slice(last)).toEqual(second.seen);
        for (const trainer of [first, second]) expect((await trainer.snapshot()).hooks).toEqual({ epochs: 3 });
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  test("counts `steps` across epochs, and refuses a run with no length or no batches", async () => {
    const trainer = new Counter({ steps: 4 });
    await trainer.train();
    expect(trainer.seen).toEqual(["0.0", "0.1", "0.2", "1.0"]);
    expect(() => new Counter({})).toThrow(/no length/);
    const empty = Object.assign(new Counter({ steps: 1 }), { batches: () => [] });
    await expect(empty.train()).rejects.toThrow(/no batches/);
  });

  test("a hook that beforeTrain adds hears beforeTrain too", async () => {
    const log = [];
    const adder = { name: "adder", beforeTrain: (trainer) => trainer.registerHooks([recorder(log)]) };
    await new Counter({ epochs: 1, hooks: [adder] }).train();
    expect(log.slice(0, 2)).toEqual(["beforeTrain 0", "beforeEpoch 0"]);
  });

  test("lets timers run", async () => {
    const trainer = new Counter({ steps: 1e9 });
    setTimeout(() => trainer.stop("timer"), 5);
    await trainer.train();
    expect(trainer.stopReason).toBe("timer");
  });

  test.each([
    [
      "sync",
      (cause) => () => {
        throw cause;
      },
    ],
    ["async", (cause) => () => Promise.reject(cause)],
  ])("names a %s hook that throws, and tells every hook", async (_, failing) => {
    const [log, cause] = [[], new Error("boom")];
    const broken = { name: "broken", afterStep: failing(cause), onError: failing(new Error("again")) };
    const error = await new Counter({ epochs: 1, logLevel: "silent", hooks: [broken, recorder(log)] })
      .train()
      .catch((e) => e);
    expect(error).toBeInstanceOf(HookError);
    expect(error).toMatchObject({ message: 'Hook "broken" failed in afterStep: boom', cause });
    expect(log.at(-1)).toBe("onError 1");
  });

  test("paces by steps and epochs, at most once for a step", async () => {
    const [pace, fired] = [new Pace({ steps: 2, epochs: 1 }), []];
    const when = (phase) => (trainer) => pace[phase](trainer) && fired.push(trainer.step);
    await new Counter({
      epochs: 2,
      hooks: [{ name: "paced", afterStep: when("afterStep"), afterEpoch: when("afterEpoch") }],
    }).train();
    expect(fired).toEqual([2, 3, 4, 6]);
    expect(() => new Pace({})).toThrow(/steps, epochs or seconds/);
  });
});

describe("hooks", () => {
  const order = (...hooks) =>
    orderHooks(hooks)
      .map(({ name }) => name)
      .join("");

  test("the hook that asks is the one that moves", () => {
    expect(order({ name: "a", after: ["c"] }, { name: "b" }, { name: "c" })).toBe("bca");
    expect(order({ name: "a" }, { name: "b" }, { name: "c", before: ["a"] })).toBe("cab");
  });

  test("any constraints without a cycle are met", () => {
    const edge = fc.tuple(fc.nat(5), fc.nat(5), fc.boolean()).filter(([a, b]) => a < b);
    fc.assert(
      fc.property(fc.array(edge), fc.shuffledSubarray([0, 1, 2, 3, 4, 5], { minLength: 6 }), (edges, list) => {
        const hooks = list.map((n) => ({
          name: `${n}`,
          before: edges.filter(([a, , early]) => early && a === n).map(([, b]) => `${b}`),
          after: edges.filter(([, b, early]) => !early && b === n).map(([a]) => `${a}`),
        }));
        const result = order(...hooks);
        return result.length === 6 && edges.every(([a, b]) => result.indexOf(`${a}`) < result.indexOf(`${b}`));
      }),
      { seed: 2 },
    );
  });

  test.each([
    [
      [
        { name: "a", after: ["b"] },
        { name: "b", after: ["a"] },
        { name: "c", after: ["a"] },
      ],
      /cycle, "a" before "b" before "a"/,
    ],
    [[{ name: "a" }, { name: "a" }], /two hooks are named "a"/],
    [[{ afterStep() {} }], /hooks\[0\]\.name/],
    [[{ name: "a", after: "b" }], /hooks\[0\]\.after: expected a list/],
    [[class {}], /not its class/],
  ])("refuses %j", (hooks, message) => {
    expect(() => new Counter({ epochs: 1, hooks })).toThrow(message);
  });

  test("warns of a misspelt method or neighbour", async () => {
    const trainer = new Counter({ epochs: 1, hooks: [{ name: "a", after: ["bee"], afterSteps() {} }, { name: "be" }] });
    const warn = vi.spyOn(trainer.logger, "warn").mockImplementation(() => undefined);
    await trainer.train();
    expect(warn.mock.calls.join("\n")).toMatch(/"bee".*Did you mean "be"[\s\S]*afterSteps.*Did you mean "afterStep"/);
  });

  test("come from the registry, and can be added later", async () => {
    HOOKS.register("Mark", z.object({ key: z.string() }), ({ key }) => ({
      name: key,
      afterTrain: ({ shared }) => Object.assign(shared, { [key]: true }),
    }));
    const trainer = new Counter({ epochs: 1, hooks: [{ type: "Mark", key: "a" }] });
    trainer.registerHooks([{ type: "Mark", key: "b" }]);
    await trainer.train();
    expect(trainer.shared).toEqual({ a: true, b: true });
  });
});

describe("Registry", () => {
  const shapes = new Registry("shape");
  const schema = z.object({ radius: z.number().default(1), edge: z.strictObject({ width: z.number() }).optional() });
  shapes.register(["Circle", "Disc"], schema, (options) => {
    if (options.radius < 0) throw new Error("negative");
    return options;
  });

  test("builds with defaults and aliases, and passes instances through", () => {
    const ready = new Date();
    expect(shapes.build({ type: "Disc" })).toEqual({ radius: 1 });
    expect(shapes.build(ready)).toBe(ready);
    expect(() => shapes.register("Disc", schema, () => 0)).toThrow(/already registered/);
  });

  test.each([
    [{ type: "circel" }, /shape\.type: no shape is named "circel"\. Did you mean "Circle"\?/],
    [{ type: "Circle", radiu: 1 }, /shape\.radiu: unknown option\. Did you mean "radius"\?/],
    [{ type: "Circle", edge: { widht: 1, width: 1 } }, /shape\.edge\.widht.*Did you mean "width"/],
    [{ type: "Circle", radius: "big" }, /shape\.radius: expected number; got "big"/],
    [{ radius: 1 }, /shape\.type: expected the shape's name; got nothing/],
    ["Circle", /expected \{ type/],
  ])("explains %j", (config, message) => {
    expect(() => shapes.build(config)).toThrow(message);
    expect(() => shapes.build(config)).toThrow(ConfigError);
  });

  test("names the entry whose factory throws", () => {
    expect(() => shapes.build({ type: "Circle", radius: -1 })).toThrow("shape (Circle): negative");
  });
});

describe("storage", () => {
  test("a history has windows, weighted means and a bound", () => {
    const history = new History(4);
    expect([history.latest, history.avg(), history.median(), history.mean]).toEqual([0, 0, 0, 0]);
    for (let step = 1; step <= 20; step++) history.update(step, step, step === 20 ? 11 : 1);
    expect(history.values().map(({ step }) => step)).toEqual([17, 18, 19, 20]);
    expect([history.median(4), history.avg(2), history.globalAvg]).toEqual([18.5, 19.5, 410 / 30]);
    history.reset();
    history.update(Number.NaN, 21);
    history.update(3, 22);
    expect(history.mean).toBe(3);
  });

  test("every value is written once, but a sampled one only when asked for", () => {
    const storage = new EventStorage();
    for (storage.step = 1; storage.step <= 3; storage.step++) {
      storage.putScalar("loss", storage.step, { sampled: true, smoothingHint: true });
      if (storage.step === 2) storage.nameScope("val", () => storage.putScalar("score", 7));
    }
    storage.step = 3;
    expect(storage.smoothed()).toEqual({ loss: 2, "val/score": 7 });
    expect(storage.drain({ sample: true }).map(({ step, scalars }) => [step, scalars])).toEqual([
      [2, { "val/score": 7 }],
      [3, { loss: 3 }],
    ]);
    expect(storage.drain({ sample: true })).toEqual([]);
    expect(() => storage.history("los")).toThrow(/Did you mean "loss"/);
    expect(() => storage.putScalar("loss", 1, { smoothingHint: false })).toThrow(/smoothingHint/);
  });

  test("with no reader, the backlog stays bounded", () => {
    const storage = new EventStorage();
    for (storage.step = 0; storage.step < 25_000; storage.step++) storage.putScalar("x", 1);
    expect(storage.backlog).toBeLessThanOrEqual(10_000);
  });
});

test("a rank above 0 prints only errors, marked", async () => {
  const [out, err] = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, "write").mockImplementation(() => true),
  );
  const logger = createLogger({ level: "info", rank: 2 });
  logger.info("quiet");
  logger.warn("quiet");
  logger.error("loud");
  await new Promise(setImmediate);
  const printed = [...out.mock.calls, ...err.mock.calls].join("");
  vi.restoreAllMocks();
  expect(printed).toBe("[rank 2] Error: loud\n");
});

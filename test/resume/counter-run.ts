import { readdirSync } from "node:fs";
import { join } from "node:path";
import { processGroup } from "@treadle/distributed";
import "../../packages/train/src/checkpoint/index.js";
import { TrainerBase } from "@treadle/core";
import { openRunFolder } from "../../packages/train/src/checkpoint/run-folder.js";

/** A run without tensors: two steps an epoch, with the given score after each epoch. It keeps what it logs. */
export class CounterRun extends TrainerBase<number> {
  messages: string[] = [];
  startedAt: number | undefined;
  scores: { step: number; values: Record<string, number> } | undefined;
  #folder: Awaited<ReturnType<typeof openRunFolder>> | undefined;

  constructor(
    readonly runDir: string,
    readonly options,
  ) {
    const { steps, checkpoint, hooks = [], scores = [] } = options;
    const evaluator = {
      name: "Evaluator",
      afterEpoch(run) {
        if (run.epoch in scores)
          run.scores = { step: run.step, values: { accuracy: scores[run.epoch], loss: scores[run.epoch] } };
      },
    };
    super({ steps, hooks: [evaluator, ...hooks, { type: "Checkpoint", ...checkpoint }] });
    this.stepsPerEpoch = 2;
    const log = (level) => (message) => this.messages.push(`${level}: ${message}`);
    this.logger = { debug() {}, info: log("info"), warn: log("warn"), error: log("error") };
  }

  batches() {
    return [0, 1];
  }

  runStep() {}

  override async setUp() {
    const { runDir, logger } = this;
    this.#folder = await openRunFolder({ runDir, resume: this.options.resume, group: processGroup(), logger });
    if (this.#folder.resumed) await this.restore(this.#folder.resumed.state);
    this.#folder.begin();
    this.startedAt = this.step;
  }

  override async tearDown() {
    await this.#folder?.close();
  }
}

export async function run(runDir: string, options): Promise<CounterRun> {
  const trainer = new CounterRun(runDir, options);
  await trainer.train();
  return trainer;
}

/** The steps that have a checkpoint, in order. */
export function savedSteps(runDir: string, folder = "checkpoints"): number[] {
  const names = readdirSync(join(runDir, folder)).filter((name) => /^step-\d+\.safetensors$/.test(name));
  return names.map((name) => Number.parseInt(name.slice(5), 10)).sort((a, b) => a - b);
}

// A user's own file: one entry for each of six registries.
import { DATASETS, HOOKS, MODELS, OPTIMIZERS, SCHEDULERS, TRAINERS, Trainer, tf, z } from "treadle";

const shoutOptions = z.object({ word: z.string() });
const halfOptions = z.object({ lr: z.number() });
const harmonicOptions = z.object({ offset: z.number().default(1) });
const regressorOptions = z.object({ power: z.number().default(2) });
const pointsOptions = z.object({ slope: z.number() });

declare module "treadle" {
  interface HookTypes {
    Shout: z.input<typeof shoutOptions>;
  }
  interface OptimizerTypes {
    HalfStep: z.input<typeof halfOptions>;
  }
  interface SchedulerTypes {
    Harmonic: z.input<typeof harmonicOptions>;
  }
  interface TrainerTypes {
    Regressor: z.input<typeof regressorOptions>;
  }
  interface DatasetTypes {
    Points: z.input<typeof pointsOptions>;
  }
}

export class Regressor extends Trainer {
  power = 2;

  computeLoss({ x, y }: Record<string, tf.Tensor>): { loss: tf.Scalar } {
    const { slope } = this.model as { slope: tf.Variable };
    return { loss: x.mul(slope).sub(y).pow(this.power).mean() };
  }
}

HOOKS.register("Shout", shoutOptions, ({ word }) => ({
  name: "Shout",
  afterStep: ({ step, lr, output }) => console.log(`${word} ${step} ${lr.toFixed(3)} ${output.loss.toFixed(4)}`),
}));
OPTIMIZERS.register("HalfStep", halfOptions, () => ({
  update: ({ parameter, gradient }, { lr }) => parameter.assign(parameter.sub(gradient.mul(lr / 2))),
}));
SCHEDULERS.register(
  "Harmonic",
  harmonicOptions,
  ({ offset }) =>
    (step, { lr }) =>
      lr / (step + offset),
);
TRAINERS.register("Regressor", regressorOptions, (own, options) => Object.assign(new Regressor(options), own));
DATASETS.register("Points", pointsOptions, ({ slope }) => [1, -1].map((x) => ({ x, y: slope * x })));
MODELS.register("Line", z.object({}), () => ({ slope: tf.variable(tf.scalar(0)) }));

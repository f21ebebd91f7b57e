// A Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017) learns a ring of points, with two optimizers.
import { parseArgs } from "node:util";
import { Linear, type LossContext, Sequential, stopGradient, Trainer, tf } from "treadle";

const { values: args } = parseArgs({
  options: {
    "run-dir": { type: "string", default: `runs/gan/${new Date().toISOString().replace(/:|\..*/g, "")}` },
    steps: { type: "string", default: "3000" },
  },
});

const RADIUS = 2;
const NOISE = 8;

function mlp(inputs: number, outputs: number): Sequential {
  return new Sequential(new Linear(inputs, 64), tf.relu, new Linear(64, 64), tf.relu, new Linear(64, outputs));
}

class Gan extends Trainer<{ x: tf.Tensor }> {
  // Each optimizer trains the child of the model that has its name.
  override model = { critic: mlp(2, 1), generator: mlp(NOISE, 2) };

  generate(count: number): tf.Tensor {
    return this.model.generator.forward(tf.randomNormal([count, NOISE]));
  }

  // Called once for each optimizer in each step, in the order in which they are listed.
  computeLoss({ x }: { x: tf.Tensor }, { optimizer }: LossContext) {
    const score = (points: tf.Tensor): tf.Tensor => this.model.critic.forward(points);
    const fake = this.generate(x.shape[0]);
    if (optimizer === "generator") return { loss: score(fake).mean().neg() };

    const between = stopGradient(x.add(fake.sub(x).mul(tf.randomUniform([x.shape[0], 1]))));
    const slope = tf
      .grad((points) => score(points).sum())(between)
      .square()
      .sum(1)
      .add(1e-12)
      .sqrt();
    const distance = score(x).mean().sub(score(fake).mean());
    return { loss: slope.sub(1).relu().square().mean().mul(10).sub(distance), metrics: { distance } };
  }
}

const trainer = new Gan({
  data: {
    train: {
      length: 64_000,
      get(_, { rng }) {
        const angle = 2 * Math.PI * rng();
        return { x: Float32Array.of(RADIUS * Math.cos(angle), RADIUS * Math.sin(angle)) };
      },
    },
    batchSize: 128,
  },
  optimizer: {
    critic: { type: "Adam", lr: 2e-3, betas: [0.5, 0.9] },
    generator: { type: "Adam", lr: 3e-4, betas: [0.5, 0.9] },
  },
  scheduler: { type: "CosineAnnealingLR" },
  steps: Number(args.steps),
  seed: 1,
  runDir: args["run-dir"],
  resume: "auto",
  hooks: [{ type: "Logger", every: { steps: 500 } }],
});
await trainer.train();

const points = tf.tidy(() => trainer.generate(2000).arraySync()) as [number, number][];
const miss = points.reduce((sum, [x, y]) => sum + Math.abs(Math.hypot(x, y) - RADIUS), 0) / points.length;
const sectors = new Set(points.map(([x, y]) => Math.floor((Math.atan2(y, x) * 6) / Math.PI))).size;
console.log(
  `Generated points miss the ring of radius ${RADIUS} by ${miss.toFixed(3)} on average, in ${sectors} of its 12 sectors.`,
);

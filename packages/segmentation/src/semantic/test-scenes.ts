import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { ConfigError, type Trainer, tf, z } from "treadle";
import {
  compose,
  createRng,
  type DataSource,
  type Dataset,
  openDataset,
  readNpy,
  type SampleContext,
  type TransformSource,
  writeNpy,
} from "treadle/data";
import { safeFileName } from "treadle/media";
import { compute, type PointBatch, toTensors } from "../backbones/backbone.js";
import { fillUnlabelled } from "../parts/part-labels.js";
import { gridFragments } from "../points/grid-sample.js";
import { type BatchOptions, batchClouds } from "../points/point-batch.js";
import { column, countPoints, type PointCloud } from "../points/point-cloud.js";
import { transformList } from "../points/point-cloud-folder.js";
import { argMaxRows, MeanIoU, type MeanIoUOptions } from "./mean-iou.js";

/** How every point of a scene gets a class. */
export interface PredictOptions {
  /** Cuts the scene into fragments of one point a cell, as dense as in training. Without it the scene is one fragment. */
  gridSize?: number;
  /** Test-time augmentation: the scene is predicted once after each of these lists. By default once, unchanged. */
  augmentations?: readonly (readonly TransformSource[])[];
  /** Applied to each fragment; the last is usually `Collect`. */
  transforms?: readonly TransformSource[];
}

/** Options of a test over many scenes. */
export interface TestOptions extends PredictOptions {
  data: DataSource;
  /** Where `NAME_pred.npy` goes. By default `result` in the run folder, if there is one. */
  folder?: string;
  /** Takes predictions that are in the folder already, whatever weights made them. False by default. */
  reuse?: boolean;
}

export const predictOptions = z.strictObject({
  gridSize: z.number().positive().optional(),
  augmentations: z.array(transformList).min(1).default([[]]),
  transforms: transformList,
});

export const testOptions = predictOptions.extend({
  data: z.custom<DataSource>((value) => value !== undefined, "expected a dataset of scenes"),
  folder: z.string().min(1).optional(),
  reuse: z.boolean().default(false),
});

export interface Predictor {
  logits(batch: PointBatch): tf.Tensor;
  batching: BatchOptions;
  classes: number;
}

/** Sums the softmax over augmentations and fragments. A scene that has `inverse` gets a class for each original point. */
export async function predictScene(
  { logits, batching, classes }: Predictor,
  scene: PointCloud,
  { gridSize, augmentations, transforms }: z.output<typeof predictOptions>,
  context: SampleContext,
): Promise<Int32Array> {
  const count = countPoints(scene);
  const { originCoord, originSegment, inverse, segment, ...points } = scene;
  // A field of its own follows each point through whatever the transforms drop.
  const numbered = { ...points, sceneRow: column(Int32Array.from({ length: count }, (_, row) => row)) };
  const table = new Float32Array(count * classes);
  const reached = new Uint8Array(count);
  const finish = compose(transforms);
  for (const augmentation of augmentations) {
    const changed = (await compose(augmentation)(numbered, context)) as PointCloud;
    for (const fragment of gridSize ? gridFragments(changed, { gridSize }) : [changed]) {
      const ready = (await finish(fragment, context)) as typeof numbered;
      const probabilities = compute(() => tf.softmax(logits(toTensors(batchClouds([ready], batching)))));
      for (const [place, row] of ready.sceneRow.data.entries()) {
        reached[row] = 1;
        for (let label = 0; label < classes; label++)
          table[row * classes + label] += probabilities[place * classes + label];
      }
    }
  }
  // A point that the transforms dropped every time takes the class of the nearest that they kept.
  const best = argMaxRows(table, classes).map((label, row) => (reached[row] ? label : -1));
  const labels = fillUnlabelled(best, scene.coord);
  return inverse ? Int32Array.from(inverse.data, (point) => labels[point]) : labels;
}

/** Predicts, saves and scores every scene once, each on one rank. Without labels there are no scores. */
export async function testScenes(
  { logger, group, seed, runDir }: Pick<Trainer, "logger" | "group" | "seed" | "runDir">,
  predictor: Predictor,
  scoring: MeanIoUOptions,
  options: z.output<typeof testOptions>,
): Promise<Record<string, number>> {
  const scenes = (await openDataset(options.data, "test data")) as Dataset<object>;
  if (!(scenes.length > 0))
    throw new ConfigError("test data: expected a dataset with a length and at least one scene.");
  const { folder = runDir && join(runDir, "result") } = options;
  if (folder) mkdirSync(folder, { recursive: true });
  const counts = [];
  const taken = new Set<string>();
  for (let index = group.rank; index < scenes.length; index += group.worldSize) {
    const context = { rng: createRng(seed, "test", index), epoch: 0 };
    const scene = (await scenes.get(index, context)) as PointCloud;
    const stem = safeFileName(scene.name ?? `scene-${index}`);
    const name = taken.has(stem) ? `${stem}-${index}` : stem;
    taken.add(name);
    const file = folder && join(folder, `${name}_pred.npy`);
    const saved = options.reuse && file && existsSync(file) ? Int32Array.from(readNpy(file).data) : undefined;
    const { inverse, segment, originSegment } = scene;
    if (saved && saved.length !== (inverse?.data.length ?? countPoints(scene))) {
      throw new ConfigError(
        `${file} has ${saved.length} points, which does not fit the scene. Remove it, or turn \`reuse\` off.`,
      );
    }
    const labels = saved ?? (await predictScene(predictor, scene, options, context));
    if (file && !saved) writeNpy(file, { data: labels });
    if (!segment) continue;

    const metric = new MeanIoU(scoring);
    metric.add(
      labels,
      inverse ? (originSegment?.data ?? inverse.data.map((point) => segment.data[point])) : segment.data,
    );
    const [ofScene, { mIoU, allAcc }] = [metric.stateDict(), metric.compute()];
    counts.push(ofScene);
    const occurring = ofScene.labelled.filter((labelled, label) => labelled + ofScene.predicted[label] > 0).length;
    const meanOfOccurring = (mIoU * predictor.classes) / Math.max(1, occurring);
    logger.info(
      `Scene ${index + 1} of ${scenes.length}, ${name}: mIoU ${meanOfOccurring.toFixed(4)}, allAcc ${allAcc.toFixed(4)}`,
    );
  }
  const all = group.allGather(counts).flat();
  const total = new MeanIoU({ ...scoring, perClass: true });
  for (const each of all) total.merge(each);
  return all.length > 0 ? total.compute() : {};
}

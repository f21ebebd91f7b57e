import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ConfigError, tf } from "treadle";
import { writeNpy } from "treadle/data";
import { compute, toTensors } from "../backbones/backbone.js";
import { hdbscan } from "../clustering/hdbscan.js";
import { writeMesh, writePointCloud } from "../meshes/write-ply.js";
import { batchClouds } from "../points/point-batch.js";
import { column, triples } from "../points/point-cloud.js";
import { labelColors } from "../rendering/label-colors.js";
import type { GroupingField } from "./grouping-field.js";
import { fillUnlabelled, voteFaces } from "./part-labels.js";
import type { PartObject } from "./part-object.js";
import type { PartSettings } from "./part-options.js";

/** An object's parts at one scale. Labels run from 0 to `count - 1`. */
export interface Parts {
  scale: number;
  count: number;
  /** For each of the trainer's `points()`. */
  pointLabels: Int32Array;
  /** For each face of the mesh, with `meshVoting`. */
  faceLabels?: Int32Array;
}

const CLUSTERING = { minSamples: 30, minClusterSize: 30, clusterSelectionEpsilon: 0.1 };

/** A scale as file names and scores have it: always with a decimal. */
export function scaleName(scale: number): string {
  return Number.isInteger(scale) ? scale.toFixed(1) : String(scale);
}

/** The frozen backbone's features and the points' own columns. The caller disposes them. */
export function fieldInputs(field: GroupingField, { points }: PartObject): [features: tf.Tensor, feat: tf.Tensor] {
  const features = compute(() => field.backbone.forward(toTensors(batchClouds([points]))));
  return [
    tf.tensor(features, [points.coord.shape[0], field.backbone.outChannels]),
    tf.tensor(points.feat.data, points.feat.shape),
  ];
}

export function findParts(
  field: GroupingField,
  object: PartObject,
  { scales, clustering, meshVoting }: PartSettings,
): Parts[] {
  const transform = field.scaleTransform;
  if (!transform) {
    throw new ConfigError(
      "There is no trained field to segment with: the model has no fitted scales. " +
        "Call train() first, or give `weights` or `resume` from a run on this mesh.",
    );
  }
  const { mesh, points, sampleFaces } = object;
  const rows = points.coord.shape[0];
  const inputs = fieldInputs(field, object);
  try {
    return scales.map((scale) => {
      const data = compute(() => field.forward(...inputs, tf.fill([rows, 1], transform.apply(scale))));
      const clusters = hdbscan({ data, shape: [rows, data.length / rows] }, { ...CLUSTERING, ...clustering });
      const pointLabels = fillUnlabelled(clusters, points.coord);
      const count = pointLabels.reduce((most, label) => Math.max(most, label)) + 1;
      if (!meshVoting) return { scale, count, pointLabels };
      const votes = points.inverse.data.map((point) => pointLabels[point]);
      return { scale, count, pointLabels, faceLabels: voteFaces(mesh, sampleFaces, votes) };
    });
  } finally {
    tf.dispose(inputs);
  }
}

export async function writeParts(
  runDir: string,
  tag: string,
  { mesh, positions }: PartObject,
  found: readonly Parts[],
): Promise<void> {
  const [pictures, results] = [join(runDir, "vis_pcd", tag), join(runDir, "results", tag)];
  const shift = Array.from(positions.subarray(0, 3), (value) => -value);
  const coord = triples(Float32Array.from(positions, (value, at) => value + shift[at % 3]));
  for (const { scale, pointLabels, faceLabels } of found) {
    const name = scaleName(scale);
    const color = { data: labelColors(pointLabels), shape: [pointLabels.length, 3] };
    await writePointCloud(join(pictures, `${name}.ply`), {
      coord,
      shift,
      color,
      segment: column(pointLabels),
    });
    if (!faceLabels) continue;
    await writeMesh(join(pictures, `mesh_${name}.ply`), mesh, { faceColors: labelColors(faceLabels) });
    mkdirSync(results, { recursive: true });
    writeNpy(join(results, `mesh_${name}.npy`), { data: faceLabels });
  }
}

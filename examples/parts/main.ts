// Finds the parts of meshes at several scales, from masks of rendered views (SAMPart3D).
// npm run example -- parts [--mesh FILE [--views DIR]] [--run-dir DIR] [--steps N] [--points N] [--seed N]
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { ConfigError } from "treadle";
import { createRng } from "treadle/data";
import { cropImage, drawText, type Image, imageGrid, safeFileName, writeImage } from "treadle/media";
import {
  createMesh,
  drawMesh,
  GroupingField,
  labelColors,
  type Mesh,
  PartSegmentationTrainer,
  type Parts,
  partMiou,
  readMesh,
} from "treadle/segmentation";
import { cabinet, chair, lamp, table } from "./furniture.js";

const { values } = parseArgs({
  options: {
    mesh: { type: "string" },
    views: { type: "string" },
    "run-dir": { type: "string", default: "runs/parts" },
    steps: { type: "string", default: "2400" },
    points: { type: "string", default: "8000" },
    seed: { type: "string", default: "0" },
  },
});
const runDir = values["run-dir"];
const [steps, sampleCount, seed] = [values.steps, values.points, values.seed].map(Number);

const field = {
  backbone: { type: "FourierFeatures" },
  width: 64,
  outChannels: 16,
  instanceLayers: 2,
  positionLayers: 3,
} as const;

interface Scores {
  name: string;
  trueParts: number;
  /** Null for a mesh whose file names no parts. */
  partMiou: number | null;
  untrainedPartMiou: number | null;
  scales: number[];
  partCounts: number[];
}

/** Trains a field on one mesh. Gives its parts, and those that the same steps find with a field that was never trained. */
async function segment(name: string, mesh: Mesh): Promise<{ trained: Parts[]; untrained: Parts[] }> {
  const pipeline = {
    mesh,
    views: values.views ?? { count: 16, size: 160 },
    sampleCount,
    gridSize: 0.02,
    scales: [0, 0.5, 0.7, 0.9, 2],
    // At the largest scales the whole object is one part.
    clustering: { allowSingleCluster: true },
    seed,
  };
  const trainer = new PartSegmentationTrainer({
    ...pipeline,
    model: { type: "GroupingField", ...field },
    data: { batchSize: 5 },
    pixelsPerImage: 160,
    optimizer: { type: "AdamW", lr: 5e-3, weightDecay: 1e-8 },
    scheduler: { type: "OneCycleLR", maxLr: 5e-3, pctStart: 0.1, divFactor: 10, finalDivFactor: 10 },
    steps,
    hooks: [{ type: "Logger", every: { steps: 600 } }],
    runDir: join(runDir, safeFileName(name)),
    resume: "auto",
  });
  await trainer.train();
  const trained = trainer.parts ?? (await trainer.segment());

  const model = new GroupingField(field);
  model.scaleTransform = trainer.model.scaleTransform;
  return { trained, untrained: await new PartSegmentationTrainer({ ...pipeline, model }).segment({ scales: [0] }) };
}

async function picture(mesh: Mesh, caption: string, labels?: Int32Array): Promise<Image> {
  const drawn = drawMesh(mesh, { size: 256, colors: labels && labelColors(labels) });
  const image = cropImage(drawn, { left: 0, top: -24, width: 256, height: 280 }, 1);
  await drawText(image, caption, [6, 6], { color: 0 });
  return image;
}

async function main(): Promise<void> {
  if (values.views && !values.mesh) throw new ConfigError("--views needs the --mesh that they show.");
  const rng = createRng(seed, "furniture");
  const meshes: [string, Mesh][] = values.mesh
    ? [[basename(values.mesh), await readMesh(values.mesh)]]
    : [chair, table, lamp, cabinet].map((make) => [make.name, createMesh(make(rng))]);

  const objects: Scores[] = [];
  const tiles: Image[] = [];
  for (const [name, mesh] of meshes) {
    const { trained, untrained } = await segment(name, mesh);
    // The true parts are the leaves of the mesh's tree. They are compared with the finest scale, fixed beforehand.
    const trueParts = new Set(mesh.faceNode).size;
    const score = ([finest]: Parts[]): number | null =>
      trueParts > 1 ? partMiou({ truth: mesh.faceNode, predicted: finest.faceLabels ?? [] }) : null;
    const [scales, partCounts] = [trained.map(({ scale }) => scale), trained.map(({ count }) => count)];
    objects.push({
      name,
      trueParts,
      partMiou: score(trained),
      untrainedPartMiou: score(untrained),
      scales,
      partCounts,
    });
    tiles.push(await picture(mesh, name));
    for (const { scale, count, faceLabels } of trained)
      tiles.push(await picture(mesh, `scale ${scale}: ${count} ${count === 1 ? "part" : "parts"}`, faceLabels));
  }

  const mean = (figures: (number | null)[]): number | null =>
    figures.includes(null) ? null : figures.reduce((sum: number, figure) => sum + Number(figure), 0) / figures.length;
  const result = {
    partMiou: mean(objects.map((object) => object.partMiou)),
    untrainedPartMiou: mean(objects.map((object) => object.untrainedPartMiou)),
    scales: objects[0].scales,
    partCounts: objects[0].scales.map((_, at) => mean(objects.map(({ partCounts }) => partCounts[at]))),
    objects,
  };
  await writeImage(
    join(runDir, "parts.png"),
    imageGrid(tiles, { columns: tiles.length / meshes.length, background: 1 }),
  );
  writeFileSync(join(runDir, "result.json"), `${JSON.stringify(result, null, 2)}\n`);
  console.table(
    objects.map(({ name, trueParts, ...object }) => ({
      name,
      trueParts,
      partMiou: object.partMiou?.toFixed(1) ?? "no true parts",
      untrained: object.untrainedPartMiou?.toFixed(1) ?? "-",
      parts: object.partCounts.join(" "),
    })),
  );
  console.log(`Wrote result.json and parts.png in ${runDir}, and coloured meshes under NAME/vis_pcd/last there.`);
}

await main().catch((error) => {
  console.error(error instanceof ConfigError ? error.message : error);
  process.exitCode = 1;
});

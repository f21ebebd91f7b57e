import type { CheckpointChoice, CheckpointInfo } from "treadle";
import type { CommandModule } from "yargs";

interface InspectArguments {
  path: string;
  checkpoint?: string;
  all: boolean;
  json: boolean;
}

export const inspectCommand: CommandModule<object, InspectArguments> = {
  command: "inspect <path>",
  describe: "Check a checkpoint or a safetensors file, and show what it holds",
  builder: (yargs) =>
    yargs
      .positional("path", { type: "string", demandOption: true, describe: "A file or a run folder" })
      .option("checkpoint", { type: "string", describe: "In a run folder: newest, best, best:<metric> or a step" })
      .option("all", { type: "boolean", default: false, describe: "List every tensor, not only the model's" })
      .option("json", { type: "boolean", default: false, describe: "Print everything as JSON" }),
  async handler({ path, checkpoint, all, json }): Promise<void> {
    const { inspectCheckpoint } = await import("treadle");
    const step = /^(?:step-)?(\d+)$/.exec(checkpoint ?? "")?.[1];
    const info = await inspectCheckpoint(path, { checkpoint: step ? Number(step) : (checkpoint as CheckpointChoice) });
    // Names come from the file, and must not drive the terminal.
    const lines = json
      ? [JSON.stringify(info, asJson, 2)]
      : describe(info, all).map((line) => line.replace(/\p{Cc}/gu, "?"));
    console.log(lines.join("\n"));
  },
};

function asJson(_: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
}

function describe(info: CheckpointInfo, all: boolean): string[] {
  const isOurs = info.formatVersion !== undefined;
  const weights = info.tensors.filter(({ name }) => !isOurs || name.startsWith("model."));
  const values = weights.reduce((sum, { shape }) => sum + shape.reduce((count, size) => count * size, 1), 0);
  const others = info.tensors.length - weights.length;
  const rounded = (value: number): number => Number(value.toPrecision(6));
  const facts: [string, unknown][] = [
    ["file", `${info.path} (${info.bytes.toLocaleString("en-US")} bytes)`],
    ["format", isOurs ? `Treadle version ${info.formatVersion}, checksum correct` : "safetensors, no checksum"],
    ["step", info.step],
    ["epoch", info.epoch],
    ["saved", info.savedAt && `${info.savedAt} (${info.reasons?.join(", ")})`],
    ["scores", Object.entries(info.scores ?? {}).map(([name, value]) => `${name} ${rounded(value)}`)],
    [
      "best",
      info.best?.map(({ metric, mode, value, step }) => `${metric} ${rounded(value)} (${mode}) at step ${step}`),
    ],
    ["state", Object.keys(info.state)],
    ["hooks", Object.keys(info.state.hooks ?? {})],
    ["metadata", Object.entries(info.metadata).map(([key, value]) => `${key}=${value.slice(0, 80)}`)],
    ["weights", `${values.toLocaleString("en-US")} values in ${weights.length} tensors`],
    ["others", others > 0 && !all ? `${others} tensors (--all lists them)` : undefined],
  ];
  const listed = all ? info.tensors : weights;
  const width = listed.reduce((most, { name }) => Math.min(80, Math.max(most, name.length)), 0);
  return [
    ...facts.flatMap(([label, value]) => {
      const text = [value ?? []].flat().join(", ");
      return text === "" ? [] : `${label.padEnd(9)}${text}`;
    }),
    "",
    ...listed.map(({ name, dtype, shape }) => `${name.padEnd(width)}  ${dtype.padEnd(4)}  [${shape.join(", ")}]`),
  ];
}

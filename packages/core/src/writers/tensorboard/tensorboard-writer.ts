import { closeSync, mkdirSync, openSync } from "node:fs";
import type { LogRecord, Writer, WriterContext } from "../../storage/writer.js";
import { writeAt } from "../line-file.js";
import { outputPath } from "../output-path.js";
import { cutEmbeddings, writeEmbedding } from "./embeddings.js";
import { type Event, type EventCodec, loadEventCodec, type SummaryValue } from "./event-codec.js";
import { cutEventFiles } from "./event-files.js";
import { histogramSummary, imageSummary, textSummary } from "./summaries.js";

const SESSION_START = 1;

/** Event files for TensorBoard: scalars, images, histograms, text, and embeddings for its projector. */
export class TensorBoardWriter implements Writer {
  #folder: string | undefined;
  #codec!: EventCodec;
  #descriptor: number | undefined;
  #end = 0;
  readonly #kinds = new Map<string, string>();
  /** What the newest step has so far. */
  #newest = { step: 0, values: new Map<string, SummaryValue>() };

  constructor(readonly path: string) {}

  async open(context: WriterContext): Promise<void> {
    this.close();
    this.#folder = outputPath("TensorBoard", this.path, context);
    if (this.#folder === undefined) return;
    const { step } = context;
    this.#codec = await loadEventCodec();
    mkdirSync(this.#folder, { recursive: true });
    const { next, atStep } = cutEventFiles(this.#folder, step, this.#codec);
    cutEmbeddings(this.#folder, step);
    this.#newest = { step, values: new Map(atStep.map((value) => [value.tag, value])) };
    [this.#descriptor, this.#end] = [openSync(next, "wx"), 0];
    this.#append({ step: 0, fileVersion: "brain.Event:2" });
    // This makes a TensorBoard that is running forget the later steps too.
    this.#append({ step: step === 0 ? 0 : step + 1, sessionLog: { status: SESSION_START } });
  }

  async write({ step, scalars, images = {}, histograms = {}, texts = {}, embeddings = {} }: LogRecord): Promise<void> {
    if (this.#folder === undefined) return;
    const values: SummaryValue[] = [
      ...Object.entries(scalars).map(([name, simpleValue]) => ({ tag: this.#tag(name, "scalar"), simpleValue })),
      ...Object.entries(histograms).flatMap(([name, data]) => histogramSummary(this.#tag(name, "histogram"), data)),
      ...Object.entries(texts).map(([name, text]) => textSummary(this.#tag(name, "text"), text)),
    ];
    for (const [name, image] of Object.entries(images)) {
      values.push(...(await imageSummary(this.#tag(name, "image"), image)));
    }
    for (const [name, embedding] of Object.entries(embeddings)) writeEmbedding(this.#folder, name, step, embedding);

    // A resumed run may report again what the checkpoint's step already has.
    if (this.#newest.step !== step) this.#newest = { step, values: new Map() };
    const fresh = values.filter((value) => {
      const earlier = this.#newest.values.get(value.tag);
      return !earlier || this.#codec.fingerprint(earlier) !== this.#codec.fingerprint(value);
    });
    if (fresh.length > 0) this.#append({ step, summary: { value: fresh } });
    for (const value of fresh) this.#newest.values.set(value.tag, value);
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /** TensorBoard shows one kind under a tag, so a name that another kind has taken gets a suffix. */
  #tag(name: string, kind: string): string {
    if (!this.#kinds.has(name)) this.#kinds.set(name, kind);
    return this.#kinds.get(name) === kind ? name : `${name}/${kind}`;
  }

  #append(event: Omit<Event, "wallTime">): void {
    if (this.#descriptor === undefined) throw new Error("The TensorBoard writer is closed. Call its open() again.");
    const record = this.#codec.encode({ wallTime: Date.now() / 1000, ...event });
    writeAt(this.#descriptor, record, this.#end);
    this.#end += record.length;
  }
}

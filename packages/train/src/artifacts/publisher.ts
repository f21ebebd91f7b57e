import { statSync } from "node:fs";
import type { Logger } from "@treadle/core";
import { messageOf } from "@treadle/core/internal";
import type { Artifact, ArtifactStore } from "./artifact-store.js";

interface Job {
  artifact: Artifact;
  /** A waiting job gives way to a newer one of the same kind. Without a kind it gives way to none. */
  kind?: string;
}

export interface PublisherOptions {
  runDir: string;
  logger: Pick<Logger, "info" | "warn">;
  /** For one artifact. Default: 30, and one more for each megabyte. */
  timeoutSeconds?: number;
}

/** Feeds one store in the background. However slow or broken the store is, nothing here throws or piles up. */
export class Publisher {
  #current: Job | undefined;
  #waiting: Job[] = [];
  #working: Promise<void> = Promise.resolve();
  #isEnding = false;

  constructor(
    readonly store: ArtifactStore,
    readonly options: PublisherOptions,
  ) {}

  add(job: Job): void {
    const givesWay = ({ artifact, kind }: Job): boolean =>
      artifact.path === job.artifact.path || (kind !== undefined && kind === job.kind);
    for (const { artifact } of this.#waiting.filter(givesWay)) {
      this.options.logger.info(`${this.#name} is behind, so a newer checkpoint takes the place of ${artifact.name}.`);
    }
    this.#waiting = [...this.#waiting.filter((other) => !givesWay(other)), job];
    if (!this.#current) this.#working = this.#work();
  }

  /** Whether the file is being published or waits to be. */
  needs(path: string): boolean {
    return [this.#current, ...this.#waiting].some((job) => job?.artifact.path === path);
  }

  /** Waits for what is left. After one timeout the rest is given up. */
  async drain(): Promise<void> {
    this.#isEnding = true;
    await this.#working;
  }

  get #name(): string {
    return this.store.name ?? "the artifact store";
  }

  async #work(): Promise<void> {
    for (this.#current = this.#waiting.shift(); this.#current; this.#current = this.#waiting.shift()) {
      const { artifact } = this.#current;
      const limit = new AbortController();
      try {
        await this.#publish(artifact, limit);
        this.options.logger.info(`Published ${artifact.name} to ${this.#name}.`);
      } catch (error) {
        const givenUp = this.#isEnding && limit.signal.aborted ? this.#waiting.splice(0) : [];
        const names = [artifact, ...givenUp.map((job) => job.artifact)].map(({ name }) => name);
        this.options.logger.warn(`Could not publish ${names.join(", ")} to ${this.#name}: ${messageOf(error)}.`);
      }
    }
  }

  async #publish(artifact: Artifact, limit: AbortController): Promise<void> {
    const seconds = this.options.timeoutSeconds ?? Math.round(30 + statSync(artifact.path).size / 1e6);
    let timer: NodeJS.Timeout | undefined;
    // A store may ignore the signal, so the wait ends by itself.
    const timeout = new Promise((_, fail) => {
      timer = setTimeout(() => {
        fail(new Error(`it took more than ${seconds} s (publishTimeoutSeconds)`));
        limit.abort();
      }, seconds * 1000);
    });
    try {
      await Promise.race([
        this.store.publish(artifact, { runDir: this.options.runDir, signal: limit.signal }),
        timeout,
      ]);
    } finally {
      clearTimeout(timer);
    }
  }
}

import { type ConfigOf, Registry } from "@treadle/core";

/** A file to publish. */
export interface Artifact {
  /** For a checkpoint, its file name without the extension: "step-200". */
  name: string;
  /** "model" for a checkpoint. */
  type: string;
  /** The file, which is not pruned until `publish` has ended. */
  path: string;
  /** JSON. For a checkpoint, its summary: `step`, `epoch`, `savedAt`, `reasons`, `scores` and `best`. */
  metadata: Record<string, unknown>;
}

/** What a store is told along with an artifact. */
export interface PublishContext {
  /** The run that made the artifact. */
  runDir?: string;
  /** Aborted when the upload has taken too long. End the work then, so that the process can exit. */
  signal?: AbortSignal;
}

/** Somewhere to publish checkpoints. The Checkpoint hook calls it in the background, for one artifact at a time. */
export interface ArtifactStore {
  /** What the log calls this store. */
  readonly name?: string;
  /** A failure becomes a warning, and training goes on. */
  publish(artifact: Artifact, context?: PublishContext): Promise<unknown> | unknown;
}

/** The options of each entry of {@link ARTIFACT_STORES}, by name. */
export interface ArtifactStoreTypes {}

/** `{ type, ...options }` for an entry of {@link ARTIFACT_STORES}. */
export type ArtifactStoreConfig = ConfigOf<ArtifactStoreTypes>;

/** The artifact stores that a config can name. */
export const ARTIFACT_STORES = new Registry<ArtifactStore, ArtifactStoreTypes>("artifact store");

/** An artifact's name as one part of a path, which cannot lead out of a folder. */
export function safeName(name: string): string {
  return name.replace(/[^\w.-]|^[.-]/g, "_") || "_";
}

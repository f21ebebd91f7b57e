import type { DataSource } from "treadle";
import type { TextFormat } from "treadle/text";

/** What is read, and the data of each phase. */
export interface Task {
  /** Tells this task's checkpoints from those of another in the same run folder. */
  identity: unknown;
  /** Where the data came from, for `result.json`. */
  source: Record<string, unknown>;
  format: TextFormat;
  /** The texts that the language model learns. */
  vocabulary: string[];
  pretrain: DataSource;
  train: DataSource;
  /** Chooses the best checkpoint. */
  val: DataSource;
  test: DataSource;
  /** The test images with one letter covered. */
  occluded: DataSource;
  /** Texts that no phase has seen, if there are any. */
  outOfVocabulary: DataSource | undefined;
}

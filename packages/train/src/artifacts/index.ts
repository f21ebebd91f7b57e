export {
  ARTIFACT_STORES,
  type Artifact,
  type ArtifactStore,
  type ArtifactStoreConfig,
  type ArtifactStoreTypes,
  type PublishContext,
} from "./artifact-store.js";
export type { FolderStoreOptions } from "./folder-store.js";
export type { MlflowOptions } from "./mlflow-client.js";
export type { WandbStoreOptions } from "./wandb-store.js";

import "./folder-store.js";
import "./mlflow-store.js";
import "./mlflow-writer.js";
import "./wandb-store.js";

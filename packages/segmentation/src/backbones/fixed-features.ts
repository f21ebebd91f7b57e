import { ConfigError, MODELS, Module, tf, z } from "treadle";
import { type HostArray, readNpy, SpatialIndex } from "treadle/data";
import { takeRows } from "../points/point-cloud.js";
import type { Backbone, PointBatch } from "./backbone.js";

const fourierOptions = z.strictObject({ octaves: z.int().min(1).max(16).default(4) });

/** Sines and cosines of the coordinates, at π, 2π, 4π and so on. */
class FourierFeatures extends Module implements Backbone {
  readonly outChannels: number;

  constructor(readonly octaves: number) {
    super();
    this.outChannels = 6 * octaves;
  }

  override forward({ coord }: PointBatch): tf.Tensor {
    return tf.tidy(() => {
      const angles = tf.concat(
        Array.from({ length: this.octaves }, (_, octave) => tf.mul(coord, Math.PI * 2 ** octave)),
        1,
      );
      return tf.concat([tf.sin(angles), tf.cos(angles)], 1);
    });
  }
}

const storedOptions = z.strictObject({
  /** A `.npy` file of [rows, channels]. */
  path: z.string().min(1),
  /** A `.npy` file of [rows, 3]: where on the mesh each row lies. Without it, row i belongs to point i. */
  coord: z.string().min(1).optional(),
});

/** Features of one object that another program computed. */
class StoredFeatures extends Module implements Backbone {
  readonly outChannels: number;
  readonly #path: string;
  readonly #features: HostArray;
  readonly #places: SpatialIndex | undefined;

  constructor({ path, coord }: z.output<typeof storedOptions>) {
    super();
    const { data, shape } = readNpy(path);
    this.#path = path;
    this.#features = { data: new Float32Array(data), shape };
    if (shape.length !== 2 || data.length === 0 || !this.#features.data.every(Number.isFinite)) {
      throw new ConfigError(
        `${path}: expected finite numbers in the shape [points, channels]; got the shape [${shape}].`,
      );
    }
    this.outChannels = shape[1];
    if (!coord) return;
    const places = readNpy(coord);
    if (`${places.shape}` !== `${shape[0]},3`) {
      throw new ConfigError(
        `${coord}: expected the shape [${shape[0]},3], a position for each feature; got [${places.shape}].`,
      );
    }
    this.#places = new SpatialIndex(places);
  }

  override forward({ coord, meshCoord = coord }: PointBatch): tf.Tensor {
    const nearest = this.#places?.nearest({ data: meshCoord.dataSync(), shape: meshCoord.shape });
    const { data, shape } = nearest ? takeRows(this.#features, nearest.indices) : this.#features;
    if (shape[0] !== coord.shape[0]) {
      throw new ConfigError(
        `${this.#path} has ${shape[0]} rows, but the object has ${coord.shape[0]} points. ` +
          "Compute features for the points of trainer.points(), or give their positions on the mesh as `coord`.",
      );
    }
    return tf.tensor(data, shape);
  }
}

declare module "treadle" {
  interface ModelTypes {
    FourierFeatures: z.input<typeof fourierOptions>;
    StoredFeatures: z.input<typeof storedOptions>;
  }
}

MODELS.register("FourierFeatures", fourierOptions, ({ octaves }) => new FourierFeatures(octaves));
MODELS.register("StoredFeatures", storedOptions, (options) => new StoredFeatures(options));

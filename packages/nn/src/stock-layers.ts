import { tf } from "@treadle/engine";
import type { NamedWeight, WeightLayout } from "./model.js";

type Layer = tf.layers.Layer;

/** The public lists of a layer's weights change order and content with freezing; these do not. */
interface OwnWeights {
  _trainableWeights: tf.LayerVariable[];
  _nonTrainableWeights: tf.LayerVariable[];
}

const KERNEL_LAYOUTS: Record<string, WeightLayout | undefined> = {
  "Dense.kernel": "linear",
  "Conv2D.kernel": "conv",
  "Conv2DTranspose.kernel": "convTranspose",
  "DepthwiseConv2D.depthwise_kernel": "depthwise",
  "SeparableConv2D.depthwise_kernel": "depthwise",
  "SeparableConv2D.pointwise_kernel": "conv",
};

const MERGING_LAYERS = ["Add", "Average", "Concatenate", "Dot", "Maximum", "Minimum", "Multiply"];

/** The name that the user gave `layer`, or else its position: tfjs numbers its own names across the whole process. */
export function layerKey(layer: Layer, position: number): string {
  const { name } = layer;
  const stem = name.replace(/\d+$/, "");
  if (stem === name) return name;
  const className = (layer.getClassName() ?? "").replace(/\d+$/, "");
  // Automatic names look like "dense_Dense3", "sequential_2" and "model1".
  const automatic =
    layer instanceof tf.LayersModel
      ? stem === "sequential_" || stem === className.toLowerCase()
      : stem.endsWith(`_${className}`);
  return automatic ? String(position) : name;
}

/** Whether `layer` will make weights on its first call. */
export function awaitsWeights(layer: Layer): boolean {
  return (
    !layer.built &&
    !(layer instanceof tf.LayersModel) &&
    layer.build !== tf.layers.Layer.prototype.build &&
    !MERGING_LAYERS.includes(layer.getClassName())
  );
}

const origins = new WeakMap<tf.Variable, { layer: Layer; weight: tf.LayerVariable }>();

/** Where a variable that {@link ownWeights} has listed comes from. */
export function originOf(variable: tf.Variable): { layer: Layer; weight: tf.LayerVariable } | undefined {
  return origins.get(variable);
}

/** The weights that `layer` itself added. `owners` are the layer and those around it, each of which can freeze it. */
export function ownWeights(layer: Layer, prefix: string, owners: readonly Layer[]): NamedWeight[] {
  const { _trainableWeights: parameters, _nonTrainableWeights: buffers } = layer as unknown as OwnWeights;
  return [...parameters, ...buffers].map((weight, index) => {
    const name = weight.originalName.slice(weight.originalName.lastIndexOf("/") + 1);
    const kind = index < parameters.length ? "parameter" : "buffer";
    const layout = KERNEL_LAYOUTS[`${layer.getClassName()}.${name}`];
    const variable = (weight as unknown as { val: tf.Variable }).val;
    origins.set(variable, { layer, weight });
    return {
      path: prefix + name,
      variable,
      kind,
      get trainable(): boolean {
        return kind === "parameter" && this.variable.trainable && owners.every((owner) => owner.trainable);
      },
      ...(layout && { layout }),
    };
  });
}

import { ConfigError, type Every, HOOKS, type Hook, Pace, type Trainer, type tf, z } from "treadle";
import { applyColorMap, drawCircle, type Image, mapImage, stretchImage, toChannels } from "treadle/media";
import { type SelectionOptions, selectKeypoints } from "../inference/select-keypoints.js";
import { KeypointTrainer } from "./keypoint-trainer.js";

/** Options of the `KeypointPictures` hook. */
export interface KeypointPicturesOptions {
  /** Default: every 100 steps. The first step has pictures too. */
  every?: Every;
}

/** Logs the keypoints, scores and confidence of a batch's first pair, and in stage 3 those of its noisy version. */
function keypointPictures({ every }: Required<KeypointPicturesOptions>): Hook {
  const pace = new Pace(every);
  return {
    name: "KeypointPictures",
    beforeTrain(trainer): void {
      if (!(trainer instanceof KeypointTrainer))
        throw new ConfigError("KeypointPictures: expected the trainer to be a KeypointTrainer.");
    },
    afterStep(trainer): void {
      // The outputs are gone by `afterEpoch`, so an epoch's last step stands for it.
      const endsEpoch = trainer.stepInEpoch === trainer.stepsPerEpoch;
      const due = pace.afterStep(trainer) || (endsEpoch && pace.afterEpoch(trainer)) || trainer.step === 1;
      if (due && trainer.rank === 0) for (const side of [0, 1]) logSide(trainer, side);
    },
  };
}

function logSide(trainer: Trainer<unknown>, side: number): void {
  const { settings, model } = trainer as KeypointTrainer;
  const output = (name: string): tf.Tensor | undefined => trainer.output.outputs[name + side];
  const put = (name: string, { data, shape: [height, width, channels] }: Image): void =>
    trainer.storage.putImage(`image${side}/${name}`, { data, width, height, channels });

  for (const [name, input, scores] of [
    ["keypoints", "input", "scores"],
    ["noisyKeypoints", "noisyInput", "noisyScores"],
  ]) {
    const [images, maps] = [output(input), output(scores)];
    if (!images || !maps) continue;
    put(name, withKeypoints(viewOf(firstOf(images), model.inputType.startsWith("raw")), maps, settings.keypoints));
    put(scores, applyColorMap(firstOf(maps)));
  }
  for (const name of ["confidence", "noisyConfidence", "mask"]) {
    const maps = output(name);
    if (maps) put(name, firstOf(maps));
  }
}

function firstOf(batch: tf.Tensor): Image {
  const [count, height, width, channels] = batch.shape;
  return { data: (batch.dataSync() as Float32Array).slice(0, batch.size / count), shape: [height, width, channels] };
}

/** An input as RGB that the eye can judge: raw levels get a gamma, and normalised values are stretched. */
function viewOf({ data, shape: [height, width, channels] }: Image, isLinear: boolean): Image {
  const shown: Image = {
    data: channels === 4 ? data.filter((_, at) => at % 4 < 3) : data,
    shape: [height, width, Math.min(channels, 3)],
  };
  return toChannels(isLinear ? mapImage(shown, (value) => value ** (1 / 2.2)) : stretchImage(shown), 3);
}

function withKeypoints(image: Image, maps: tf.Tensor, options: SelectionOptions): Image {
  const [{ positions }] = selectKeypoints(maps, options);
  for (const [row, column] of positions) drawCircle(image, [column, row], { radius: 2, color: "#00ff00" });
  return image;
}

declare module "treadle" {
  interface HookTypes {
    KeypointPictures: KeypointPicturesOptions;
  }
}

HOOKS.register("KeypointPictures", z.object({ every: Pace.schema.default({ steps: 100 }) }), keypointPictures);

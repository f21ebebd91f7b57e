import { BatchNorm, Conv2d, initializers, Module, Sequential, tf } from "treadle";
import type { ResNetStage } from "./model-options.js";

function convolution(inputs: number, outputs: number, kernel: number, stride = 1): Conv2d {
  const weightInit = initializers.kaimingNormal({ mode: "fanOut" });
  return new Conv2d(inputs, outputs, kernel, { stride, padding: kernel >> 1, bias: false, weightInit });
}

class Block extends Module {
  body: Sequential;
  shortcut: Sequential | undefined;

  constructor(inputs: number, width: number, stride: number) {
    super();
    this.body = new Sequential(
      convolution(inputs, width, 1),
      new BatchNorm(width),
      tf.relu,
      convolution(width, width, 3, stride),
      new BatchNorm(width),
    );
    if (stride > 1 || inputs !== width) {
      this.shortcut = new Sequential(convolution(inputs, width, 1, stride), new BatchNorm(width));
    }
  }

  override forward(x: tf.Tensor): tf.Tensor {
    return tf.relu(tf.add(this.body.forward(x), this.shortcut?.forward(x) ?? x));
  }
}

/** The ResNet of ASTER (Shi et al., 2018), whose blocks are a 1 by 1 and a 3 by 3 convolution. */
export function resNet(stages: readonly ResNetStage[]): Sequential {
  const stem = stages[0].width;
  const blocks = stages.flatMap(({ width, blocks: length, stride }, at) =>
    Array.from({ length }, (_, block) =>
      block === 0 ? new Block(stages[at - 1]?.width ?? stem, width, stride) : new Block(width, width, 1),
    ),
  );
  return new Sequential(convolution(3, stem, 3), new BatchNorm(stem), tf.relu, ...blocks);
}

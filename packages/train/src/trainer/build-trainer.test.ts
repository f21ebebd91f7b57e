import { buildTrainer, Linear, mseLoss, Trainer } from "treadle";
import { expect, test } from "vitest";
import { describeOn } from "../../../../test/support/engines.js";

const val = [{ x: Float32Array.of(0), y: 3 }];
const config = { data: { train: val, val, batchSize: 1 }, optimizer: { type: "SGD" }, steps: 1, logLevel: "silent" };
const line = () => new Linear(1, 1, { bias: false });

describeOn("wasm", "where a trainer's parts may be given", () => {
  test("an entry's own option counts at the top level of a config too, but not in both places", async () => {
    const [model, loss] = [line(), { type: "MSELoss" }];
    const trainer = { type: "SupervisedTrainer", loss };
    expect(await buildTrainer({ ...config, model, loss }).evaluate()).toEqual({ loss: 9 });
    expect(await buildTrainer({ ...config, model, trainer }).evaluate()).toEqual({ loss: 9 });
    expect(() => buildTrainer({ ...config, model, trainer, loss })).toThrow("loss: it is also given as trainer.loss");
  });

  test("the model may be a field of the subclass", async () => {
    class Fit extends Trainer {
      model = line();
      computeLoss({ x, y }) {
        return { loss: mseLoss(this.model.forward(x), y) };
      }
    }
    expect(await new Fit(config).evaluate()).toEqual({ loss: 9 });
  });
});

// Scores and dumps seven words, in batches that leave the last rank short.
import { TextTrainer } from "treadle/text";

const trainer = new TextTrainer({
  model: { type: "ABINet", size: "small" },
  data: {
    val: { type: "RenderedWords", words: ["a", "bb", "ccc", "d1", "e22", "f", "gg"], fonts: ["bitmap"] },
    batchSize: 3,
  },
  seed: 3,
  hooks: [{ type: "DumpPrediction", maxImages: 5 }],
  runDir: process.argv[2],
});
const scores = await trainer.evaluate();
if (trainer.rank === 0) console.log(`RESULT ${JSON.stringify(scores)}`);

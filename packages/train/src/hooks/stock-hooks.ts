// Each of these registers itself.
import "./early-stopping.js";
import "./ema.js";
import "./evaluator.js";
import "./final-test.js";
import "./leak-watch.js";
import "./logger.js";
import "./model-stats.js";
import "./profiler.js";
import "./timer.js";

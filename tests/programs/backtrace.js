// backtrace.js SECONDS: prints V8's own stack, as [function, file, line] from the root, and spins at that point.
'use strict';
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, calls) => calls;

function spin(seconds) {
  const calls = new Error().stack.filter((call) => call.getFileName()).slice(1).reverse();
  console.log(JSON.stringify(calls.map((call) => [call.getFunctionName(), call.getFileName(), call.getLineNumber()])));
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < seconds * 1e6) for (let i = 0; i < 1e5; i++);
}
function idle() {}
const actions = [idle, () => 1, () => 2, () => 3, () => 4, spin];

class Größe {
  constructor(action, seconds) {
    this.result = action(seconds);
  }
}
function small(action, seconds) {
  if (seconds < 0) return null;

  return new Größe(action, seconds);
}
const 関数 = (action, seconds) => {
  const result = small(action, seconds);
  return result;
};
function outer(action, seconds) {
  let count = 100000;
  count += seconds;
  return [関数(action, seconds), count];
}

// With --allow-natives-syntax, the second argument names the intrinsic that compiles `outer`.
const compiler = process.argv[3];
if (compiler) for (const each of [Größe, small, 関数, outer]) eval('%PrepareFunctionForOptimization(each)');
for (let round = 0; round < 50; round++) outer(actions[round % 5], 0.5);
if (compiler) eval(`%${compiler}(outer)`);
outer(spin, Number(process.argv[2]));

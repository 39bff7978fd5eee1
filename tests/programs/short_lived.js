// short_lived.js SECONDS: compiles a function, runs it briefly and collects it, so that the next gets its addresses.
// job_N, and the regular expression of that name, always run below N frames of `descend`.
// It needs --expose-gc.
'use strict';
function descend(left, job) {
  return left > 1 ? descend(left - 1, job) + 1 : job();
}
const start = process.cpuUsage();
for (let round = 0; process.cpuUsage(start).user < process.argv[2] * 1e6; round++) {
  const depth = 1 + (round % 7);
  const turns = round % 4 === 0 ? 1e6 : 1e5;
  descend(depth, eval(`(function job_${depth}() { for (let i = 0; i < ${turns}; i++); return ${round}; })`));
  const pattern = new RegExp(`job_${depth}|(a|b)*c${round}`);
  descend(depth, () => pattern.test('') || pattern.test('ab'.repeat(turns / 4e3)));
  gc();
}

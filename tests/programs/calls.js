// calls.js DEPTH SECONDS: small functions that call each other in a fixed order, below a recursion.
'use strict';
const [depth, seconds] = process.argv.slice(2).map(Number);

function fourth(item) {
  return item.value + 1;
}
function third(value) {
  return fourth({ value }) + fourth({ other: 0, value }) + ('n' + value).length;
}
function second(values) {
  return values.map(third).length + /(a|b)+c/.test('ababc');
}
function first() {
  let sum = 0;
  for (let round = 0; round < 2000; round++) sum += second([round, 2, 3]);
  return sum;
}
function descend(left) {
  return left > 1 ? descend(left - 1) + 1 : first();
}

console.log('ready');
const start = process.cpuUsage();
while (process.cpuUsage(start).user < seconds * 1e6) descend(depth);

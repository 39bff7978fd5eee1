// wasm_and_regexp.js SECONDS: spends that long in each of two WebAssembly modules and two regular expressions.
// In the modules, function 1 calls function 2, which counts down and then calls back into JavaScript.
'use strict';
const sized = (...bytes) => [bytes.length & 127 | 128, bytes.length >> 7, ...bytes];
const text = (name) => sized(...Buffer.from(name));

function instantiate(names) {
  const entries = names.flatMap((name, index) => [index + 1, ...text(name)]);
  const countDown = [3, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b];
  const tooLongToInline = Array(6000).fill(1);
  const module = new WebAssembly.Module(Buffer.from([
    0, ...Buffer.from('asm'), 1, 0, 0, 0,
    1, ...sized(2, 0x60, 1, 0x7f, 0, 0x60, 0, 0), // The types (i32) and ().
    2, ...sized(1, ...text('js'), ...text('back'), 0, 1),
    3, ...sized(2, 0, 0),
    7, ...sized(1, ...text('exported'), 0, 1),
    10, ...sized(2, ...sized(0, 0x20, 0, 0x10, 2, 0x0b), ...sized(0, ...countDown, ...tooLongToInline, 0x10, 0, 0x0b)),
    ...(names.length ? [0, ...sized(...text('name'), 1, ...sized(names.length, ...entries))] : []),
  ]));
  return new WebAssembly.Instance(module, { js: { back } }).exports.exported;
}

function back() {
  for (let i = 0; i < 3e5; i++);
}

const [named, unnamed] = [['outer', 'größe'], []].map(instantiate);
const subject = 'ab'.repeat(300);
for (const work of [
  function withNames() { named(1e6); },
  function withoutNames() { unnamed(1e6); },
  function firstPattern() { /(a|b)*c\d/.test(subject); },
  function secondPattern() { subject.replace(/(?:ab)+?é$/g, ''); },
])
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < process.argv[2] * 1e6;) work();

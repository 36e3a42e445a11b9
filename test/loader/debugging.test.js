import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import readline from 'node:readline';
import { pathToFileURL } from 'node:url';
import { generatedPositionFor, originalPositionFor, TraceMap } from '@jridgewell/trace-mapping';
import { expect, onTestFinished, test } from 'vitest';
import WebSocket from 'ws';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { inProcess, target } from './support.js';

test('each live generation has its own places in a stack trace', async () => {
  const { prepare, swap, base } = target();
  const roots = [];
  for (const gap of [0, 1, 2]) {
    // Types make the only difference, so all three compile to the same code.
    const source = `enum E { A }${'\ntype T = 1;'.repeat(gap)}\nimport { id } from './id';
export async function fail(n: number) { await id(n); return id(id)(inner)() }
function inner(): never {${' '.repeat(gap)}throw new Error('no') }`;
    const files = { 'main.ts': source, 'id.ts': 'export const id = <T,>(v: T) => v;' };
    roots.push(await swap(await prepare(files), { pinned: true }));
  }
  for (const [gap, root] of roots.entries()) {
    const { stack } = await root
      .module('main')
      .fail(1)
      .catch((error) => error);
    const [, inner, outer] = stack.split('\n');
    expect(inner).toBe(`    at inner (file://${base}/main.ts:${4 + gap}:${32 + gap})`);
    expect(outer).toMatch(new RegExp(`fail \\(file://.*/main\\.ts:${3 + gap}:\\d+\\)$`));
  }
});

test.each([[[]], [['--enable-source-maps']]])('traces keep the format of Node run with %j', async (flags) => {
  const dir = folder({
    'main.js': `import { sep } from 'node:path'; export const fail = () => sep + missing;`,
  });
  const script = `const root = await drive(nodeEngine({ base: '/app' })).push(await build(${JSON.stringify(dir)}));
    const heads = [root.module('main').fail, () => Buffer.alloc(-1)].map((fail) => {
      try { fail() } catch (error) { return error.stack.split('\\n', 2) }
    });
    console.log(JSON.stringify(heads));`;
  const [swapped, own] = await inProcess(script, flags);
  expect(swapped[1]).toBe('    at fail (file:///app/main.js:1:66)');
  expect(own[0]).toMatch(/^RangeError \[ERR_OUT_OF_RANGE\]/);
});

test('what swapped code throws reaches the caller unchanged', async () => {
  const { registry, join } = await fleet();
  const agent = await join('one');
  await registry.push(await bundleOf({ 'main.js': 'export function raise(value) { throw value }' }));
  for (const value of [Object.freeze(new RangeError('mine')), 'text']) {
    await expect((async () => agent.run((root) => root.module('main').raise(value)))()).rejects.toBe(value);
  }
});

test('under --inspect, a top level may stand still for longer than blockTimeoutMs', async () => {
  const dir = folder({
    'main.js': 'for (const end = Date.now() + 200; Date.now() < end; ); export default 1;',
  });
  const script = `const root = await drive(nodeEngine({ blockTimeoutMs: 20 })).push(await build(${JSON.stringify(dir)}));
    console.log(root.module('main').default);`;
  expect(await inProcess(script, ['--inspect=127.0.0.1:0'])).toBe(1);
});

/** A target under `node --inspect`, and a debugger on it. */
async function debugged(base) {
  const { registry, url, token } = await fleet();
  const agent = new URL('../../dist/src/agent/index.js', import.meta.url).href;
  const host = `const { connect } = await import(${JSON.stringify(agent)});
    globalThis.agent = await connect(${JSON.stringify({ url, token, base, registry: 'shop' })});`;
  const child = spawn(process.execPath, ['--inspect=127.0.0.1:0', '--input-type=module', '-e', host]);
  onTestFinished(() => child.kill('SIGKILL'));
  const [line] = await once(readline.createInterface(child.stderr), 'line');
  const socket = new WebSocket(/ws:\S+/.exec(line)[0]).on('error', () => {});
  await once(socket, 'open');
  const messages = [];
  socket.on('message', (data) => messages.push(JSON.parse(data)));
  let sent = 0;
  const take = async (matches) => {
    await expect.poll(() => messages.some(matches)).toBe(true);
    return messages.splice(messages.findIndex(matches), 1)[0];
  };
  const send = async (method, params) => {
    const id = ++sent;
    socket.send(JSON.stringify({ id, method, params }));
    return (await take((message) => message.id === id)).result;
  };
  const event = async (name, matches = () => true) =>
    (await take(({ method, params }) => method === name && matches(params))).params;
  await send('Debugger.enable');
  await expect.poll(() => registry.status().targets.length).toBe(1);
  /** Calls `price(2)`, and gives the frame in which that stops, with the value of `total` there. */
  const pause = async () => {
    const expression = `setImmediate(() => agent.run((root) => root.module('price').price(2))), 0`;
    await send('Runtime.evaluate', { expression });
    const [{ callFrameId, location }] = (await event('Debugger.paused')).callFrames;
    const { result } = await send('Debugger.evaluateOnCallFrame', { callFrameId, expression: 'total' });
    await send('Debugger.resume');
    return { ...location, total: result.value };
  };
  return { registry, send, event, pause };
}

const price = (rate, head = '') =>
  bundleOf({
    'price.ts': `${head}\nexport function price(count: number): number {\n  const total = count * ${rate};\n  return total;\n}\n`,
  });

test('a breakpoint set by file and line stops in each later generation', async () => {
  const base = path.join(folder(), 'my logic');
  const { registry, send, pause } = await debugged(base);
  await send('Debugger.setBreakpointByUrl', { url: pathToFileURL(`${base}/price.ts`).href, lineNumber: 3 });
  for (const rate of [10, 20, 10]) {
    await registry.push(await price(rate));
    expect(await pause()).toMatchObject({ lineNumber: 3, total: 2 * rate });
  }
});

test('where compiling moves lines, a debugger finds them through the source map', async () => {
  const base = folder();
  const { registry, send, event, pause } = await debugged(base);
  const source = pathToFileURL(`${base}/price.ts`).href;
  for (const rate of [10, 20]) {
    await registry.push(await price(rate, 'enum Kind { A, B }'));
    const { scriptId, sourceMapURL } = await event('Debugger.scriptParsed', ({ url }) => url === source);
    const map = new TraceMap(Buffer.from(sourceMapURL.split(',')[1], 'base64').toString());
    expect(map.sourcesContent[0]).toContain(`count * ${rate}`);
    const { line, column } = generatedPositionFor(map, { source, line: 4, column: 2 });
    expect(line).not.toBe(4);
    await send('Debugger.setBreakpoint', {
      location: { scriptId, lineNumber: line - 1, columnNumber: column },
    });
    const { lineNumber, columnNumber, total } = await pause();
    expect(originalPositionFor(map, { line: lineNumber + 1, column: columnNumber }).line).toBe(4);
    expect(total).toBe(2 * rate);
  }
});

// What rootswap costs the process that it runs in.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { requestsPerSecond } from '../rates.js';
import { median, scratch, start, versions } from '../support.js';
import { ALL, LEAF, write } from '../workload.js';

async function pushed(name, text) {
  const dir = scratch();
  fs.writeFileSync(path.join(dir, name), text);
  const orchestrator = await start('orchestrator', { dataDir: scratch() });
  await orchestrator.ask('push', { dir, minTargets: 0 });
  return { orchestrator, file: path.join(dir, name) };
}

export async function http() {
  const handler = `export default (request, response) => {
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ path: request.url, total: 36 }));
  };`;
  const { orchestrator, file } = await pushed('http.js', handler);
  const rounds = [];
  // Two processes of the same code differ by several per cent, so several pairs are measured.
  for (let pair = 0; pair < 16; pair++) {
    const options = [{ file }, orchestrator.hello];
    const servers = [];
    for (const at of pair % 2 ? [0, 1] : [1, 0]) servers[at] = await start('http', options[at]);
    for (const { hello } of servers) await requestsPerSecond(hello, 1500);
    for (let round = 0; round < 6; round++) {
      const rates = [];
      for (const at of round % 2 ? [0, 1] : [1, 0])
        rates[at] = await requestsPerSecond(servers[at].hello, 300);
      rounds.push(rates);
    }
    await Promise.all(servers.map(({ stop }) => stop()));
  }
  await orchestrator.stop();
  return {
    plain: median(rounds.map(([plain]) => plain)),
    ratio: median(rounds.map(([plain, adapted]) => adapted / plain)),
  };
}

export async function calls() {
  const others = Array.from(
    { length: 8 },
    (_, n) => `export ${n % 2 ? 'async ' : ''}function f${n}(x) { return { x${n}: x }; }`,
  );
  const text = `export const next = (x) => x + 1;\nexport const later = async (x) => x + 1;\n${others.join('\n')}`;
  const { orchestrator, file } = await pushed('math.js', text);
  const target = await start('calls', { ...orchestrator.hello, file });
  const ns = await target.ask('nanoseconds', 500_000);
  await Promise.all([target.stop(), orchestrator.stop()]);
  return { sync: ns.pinnedSync - ns.sync, async: ns.pinnedAsync - ns.async, run: ns.run - ns.async };
}

export async function stall() {
  const dir = scratch();
  const orchestrator = await start('orchestrator', { dataDir: scratch() });
  const target = await start('agents', orchestrator.hello);
  const stalls = [];
  for (let stamp = 1; stamp <= 23; stamp++) {
    write(dir, ALL, stamp);
    await sleep(100);
    await target.ask('watchLoop');
    await orchestrator.ask('push', { dir });
    stalls.push(await target.ask('longestStall'));
  }
  await Promise.all([target.stop(), orchestrator.stop()]);
  return { median: median(stalls.slice(2)), worst: Math.max(...stalls.slice(2)) };
}

/** A target's memory in MB, after full collections, once it has loaded 20,000 modules. `only` names versions. */
export async function rss({ only = ['release', 'current', 'node'] }) {
  const dir = scratch();
  const copies = Array.from({ length: 100 }, (_, copy) => path.join(dir, `copy${copy}`));
  for (const copy of copies) write(copy, ALL, 1);
  const results = {};
  if (only.includes('node')) {
    const plain = await start('plain', { files: copies.map((copy) => path.join(copy, 'entry.js')) });
    results.node = await plain.ask('memory');
    await plain.stop();
  }
  for (const name of only.filter((name) => name !== 'node')) {
    const root = versions()[name];
    const orchestrator = await start('orchestrator', { root, dataDir: scratch() });
    const target = await start('agents', { root, ...orchestrator.hello });
    const { ms } = await orchestrator.ask('push', { dir, prepareTimeoutMs: 300_000 });
    results[name] = { ...(await target.ask('memory')), pushMs: ms };
    await Promise.all([target.stop(), orchestrator.stop()]);
  }
  return results;
}

/** Growth over 10,000 one-module swaps, after 1,000 that fill what is bounded. `only` names Node binaries. */
export async function heap({ only = (process.env.BENCH_NODES ?? process.execPath).split(',') }) {
  const results = [];
  for (const execPath of only) {
    const dir = scratch();
    write(dir, ALL, 1);
    const orchestrator = await start('orchestrator', { dataDir: scratch() }, { execPath });
    const target = await start('agents', { ...orchestrator.hello, call: true }, { execPath });
    await orchestrator.ask('watch', dir);
    while ((await target.ask('generations'))[0] !== 1) await sleep(50);
    const memoryAfter = async (from, to) => {
      await orchestrator.ask('churn', { dir, name: LEAF, from, to });
      return [await target.ask('memory'), await orchestrator.ask('memory')];
    };
    const [before, after] = [await memoryAfter(100_000, 101_000), await memoryAfter(101_000, 111_000)];
    const growth = (at) => ({ heap: after[at].heap - before[at].heap, rss: after[at].rss - before[at].rss });
    const node = execFileSync(execPath, ['-p', 'process.versions.node'], { encoding: 'utf8' }).trim();
    results.push({ node, target: growth(0), orchestrator: growth(1) });
    await Promise.all([target.stop(), orchestrator.stop()]);
  }
  return results;
}

export function imports() {
  const script = path.join(import.meta.dirname, '../children/import.js');
  const runs = Array.from({ length: 15 }, () => JSON.parse(execFileSync(process.execPath, [script])));
  return Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((run) => run[key]))]));
}

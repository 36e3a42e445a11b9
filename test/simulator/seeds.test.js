import fs from 'node:fs';
import { expect, test } from 'vitest';
import { parseRecording } from '../../src/feed/recording.ts';
import { faultsOf } from '../../src/testing/faults.ts';
import { scriptedBundle, scriptedEngine, SeedFailure, simulate, Violation } from '../../src/testing/index.ts';
import { failureOf } from '../support/fleet.js';
import { folder } from '../support/folder.js';

test('300 seeds keep every promise, and strike with every fault', async () => {
  const { faults, commits, barriers, tried } = await simulate({ seeds: 300 });
  const atSeams = Object.entries(faultsOf).flatMap(([seam, all]) => all.map((fault) => `${seam} ${fault}`));
  const ofProcesses = ['crash', 'stop', 'freeze', 'partition', 'disconnect', 'lost roots'];
  const lasting = [
    'slow-link',
    'slow-store',
    'full-store',
    'hanging-probe',
    'frozen',
    'crash-loop',
    'order-burst',
  ];
  expect(Object.keys(faults).sort()).toEqual([...atSeams, ...ofProcesses, ...lasting].sort());
  expect(commits).toBeGreaterThan(300);
  expect(barriers).toBeGreaterThan(30);
  expect(tried).toBeGreaterThan(300);
});

test('a seed replays exactly, whatever ran before it, and no two are alike', async () => {
  const traceOf = async (from) => {
    const lines = [];
    await simulate({ from, seeds: 1, trace: (line) => lines.push(line) });
    return lines.join('\n');
  };
  const traces = [];
  for (let seed = 1; seed <= 15; seed++) traces[seed] = await traceOf(seed);
  for (let seed = 15; seed >= 1; seed--) expect(await traceOf(seed)).toBe(traces[seed]);
  expect(new Set(traces.slice(1)).size).toBe(15);
});

test('a failure names its seed, and leaves a recording that ends with the violation', async () => {
  // An engine that keeps one table of modules for all its roots breaks P1.
  const forgetful = () => {
    const inner = scriptedEngine();
    let newest;
    return {
      ...inner,
      prepare: async (request) => ({
        ...(newest = await inner.prepare(request)),
        module: (name) => newest.module(name),
      }),
    };
  };
  let plays = 0;
  const play = async (fleet) => {
    const web = await fleet.join('web');
    await fleet.push(scriptedBundle({ version: 1 }));
    if (++plays > 2) web.operate(500);
    await fleet.push(scriptedBundle({ version: 2 }));
    await fleet.advance(1000);
  };
  const failure = await failureOf(
    simulate({ from: 40, fleet: { engine: forgetful }, play, recordings: folder() }),
  );
  expect(failure).toBeInstanceOf(SeedFailure);
  expect(failure.message).toMatch(/^Seed 42 failed: P1 at \d+ ms: web changed generation 1/);
  expect(failure.cause).toBeInstanceOf(Violation);

  const { title, log } = parseRecording(fs.readFileSync(failure.recording, 'utf8'), failure.recording);
  expect(title).toBe('seed 42');
  expect(log.head.summary.generation).toBe(2);
  expect(log.entries.findLast(({ type }) => type === 'rootswap.note').text).toBe(failure.cause.message);
});

import { expect, test } from 'vitest';
import { deferred } from '../../src/model/clock.ts';
import { RootswapError } from '../../src/model/errors.ts';
import { Candidate } from '../../src/orchestrator/push/candidate.ts';
import { createParts, manifestOf, requestOf, settle } from './parts.js';

const prepared = { type: 'prepared', migrates: false, stageMs: 0, warnings: [] };
const swapped = { type: 'swapped', warnings: [] };
const refused = { type: 'refused', failure: { code: 'probe-failed', phase: 'prepare', message: 'No.' } };

/** Generation 2, put to the targets `a` and `b`, which only note what they are told. They joined on generation 1. */
async function begin(kind = 'push', options = {}) {
  const parts = createParts();
  const { generations, term } = parts;
  const first = manifestOf(1);
  generations.begin(first);
  generations.noteCommit({ generation: 1, manifest: first, digest: first.digest, lastBarrier: 0 });
  generations.confirm();

  const told = [];
  const [a, b] = ['a', 'b'].map((name) => ({
    name,
    joinedAt: 1,
    prepare: () => told.push(`prepare ${name}`),
    tell: ({ type }) => told.push(`${type} ${name}`),
    warn() {},
  }));
  const commit = deferred();
  term.write = async (_, write) => write.commit && commit.promise;
  const needs = {
    ...parts,
    fleet: { available: new Set([a, b]), targets: () => [a, b], committed() {} },
    random: (length) => Buffer.alloc(length),
    nextTurn: () => 1,
    encodeOffer: () => ({}),
    ordersRebound: async () => {},
    isDefinite: ({ code }) => code === 'store-full',
  };
  const manifest = manifestOf(2);
  const plan = { ...generations.begin(manifest), manifest, previous: generations.committed };
  const ending = deferred();
  const heard = [];
  const candidate = new Candidate(needs, { request: requestOf('k', kind, options), ending }, plan, {
    committed: () => heard.push('committed'),
    finished: () => heard.push('finished'),
    ended: (how) => heard.push(how),
  });
  candidate.start();
  await settle();
  const answerAll = (answer) => ([a, b].forEach((target) => candidate.answered(target, answer)), settle());
  return { ...parts, candidate, a, b, told, heard, commit, answerAll, ending: ending.promise };
}

test('one target prepares first, and none swaps before the store has the commit', async () => {
  const { told, heard, commit, answerAll, ending, generations } = await begin();
  expect(told).toEqual(['prepare a']);
  await answerAll(prepared);
  expect([told, heard]).toEqual([['prepare a', 'prepare b'], []]);
  commit.resolve();
  await settle();
  expect([told.slice(2), generations.state]).toEqual([['swap a', 'swap b'], 'preparing']);
  await answerAll(swapped);
  expect((await ending).result).toMatchObject({ generation: 2, targets: ['a', 'b'], inDoubt: [] });
  expect([heard, generations.state]).toEqual([['committed', 'finished', 'confirmed'], 'ready']);
});

test('a refusal discards the candidate everywhere, and names the target', async () => {
  const { candidate, a, b, told, ending, generations } = await begin();
  candidate.answered(a, prepared);
  candidate.answered(b, refused);
  const failure = { code: 'probe-failed', target: 'b', message: 'b refused generation 2: No.' };
  expect((await ending).record.failure).toMatchObject(failure);
  expect([told.slice(2), generations.state]).toEqual([['discard a', 'discard b'], 'ready']);
});

test('a target that refuses while the commit is being written is cut off, not discarded', async () => {
  const { candidate, b, told, answerAll } = await begin();
  await answerAll(prepared);
  candidate.answered(b, refused);
  expect([told.slice(2), candidate.state]).toEqual([['disconnected b'], 'committing']);
});

test('a rollback asks every target at once, and goes on without one that is lost', async () => {
  const { candidate, a, told } = await begin('rollback');
  candidate.lost(a);
  expect([told, candidate.state]).toEqual([['prepare a', 'prepare b'], 'preparing']);
});

test.each([
  ['a push', 'push', { tolerate: 1 }],
  ['a rollback with a barrier', 'rollback', { barrier: true }],
])('the loss of the first target discards %s', async (_, kind, options) => {
  const { candidate, a, ending } = await begin(kind, options);
  candidate.lost(a);
  const { failure } = (await ending).record;
  expect(failure).toMatchObject({ code: 'target-lost', phase: 'prepare', target: 'a' });
  expect(failure.message.includes('may have killed it')).toBe(kind === 'push');
});

test('a missing receipt leaves the registry broken until its target is accounted for', async () => {
  const { candidate, a, b, heard, commit, answerAll, ending, generations } = await begin();
  await answerAll(prepared);
  commit.resolve();
  await settle();
  candidate.answered(a, swapped);
  candidate.lost(b);
  expect((await ending).result).toMatchObject({ targets: ['a'], inDoubt: ['b'] });
  expect([heard, generations.state]).toEqual([['committed', 'finished'], 'broken']);
  candidate.settled(b);
  expect([heard, generations.state]).toEqual([['committed', 'finished', 'confirmed'], 'ready']);
});

test.each([
  ['store-full', 'refused', ['discard a', 'discard b']],
  ['store-unavailable', 'unknown', []],
])('a commit that fails with %s ends as %s', async (code, type, messages) => {
  const { told, commit, answerAll, ending } = await begin();
  await answerAll(prepared);
  commit.reject(new RootswapError(code, 'store', 'The store failed.'));
  expect([(await ending).type, told.slice(2)]).toEqual([type, messages]);
});

test('closing discards a candidate that is preparing, and says why', async () => {
  const { candidate, ending } = await begin();
  await candidate.finish({ code: 'closed', phase: 'close', message: 'It is closing.' });
  const failure = { code: 'closed', message: 'Generation 2 was discarded: It is closing.' };
  expect((await ending).record.failure).toMatchObject(failure);
});

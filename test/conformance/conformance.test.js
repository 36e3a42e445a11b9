import fs from 'node:fs';
import { expect, test } from 'vitest';
import { createActor } from 'xstate';
import { referenceCounts, registryMachine, wiringOf } from '../../machines/index.js';

const file = process.env.ROOTSWAP_TRACES ?? new URL('registry-traces.jsonl', import.meta.url);
const traces = fs
  .readFileSync(file, 'utf8')
  .split('\n')
  .filter((line) => line.trim())
  .map((line, index) => [index + 1, JSON.parse(line)]);

const catalog = {
  'a@1': 'b',
  'a@2': 'bc',
  'a@3': '',
  'b@1': 'a',
  'b@2': 'c',
  'b@3': '',
  'c@1': '',
  'c@2': 'cx',
  'd@1': 'a',
  'd@2': 'x',
};
const moduleOf = (artifact) => ({
  name: artifact.split('@')[0],
  artifact,
  dependencies: [...catalog[artifact]].map((name) => ({ name })),
});

const inputs = {
  prepare: ['modules'],
  preview: ['modules'],
  confirm: ['generation', 'receipt'],
  discard: ['generation'],
  'release-pin': ['pin'],
  'release-generation': ['generation'],
  'retain-unknown': ['pin'],
  'mark-broken': ['generation'],
  'move-fence': ['fence'],
};

function receiptFor({ generation, receipt: flaw }, roots, active) {
  const root = roots.get(generation) ?? { generation, digest: 'never prepared' };
  const other = { generation: -1, digest: 'other' };
  const good = { acknowledged: true, ...root, root, previous: roots.get(active) ?? null };
  const flaws = {
    good: {},
    unacknowledged: { acknowledged: false },
    'wrong-generation': { generation: generation + 1 },
    'wrong-digest': { digest: 'other' },
    'wrong-root': { root: other },
    'wrong-previous-root': { previous: other },
  };
  expect(flaws).toHaveProperty([flaw]);
  return { ...good, ...flaws[flaw] };
}

test('there are traces to replay', () => expect(traces.length).toBeGreaterThan(0));

test.each(traces)('the registry machine follows trace %i in every field', (_, steps) => {
  const registry = createActor(registryMachine).start();
  const roots = new Map();
  let active = null;

  for (const [index, step] of steps.entries()) {
    const given = Object.fromEntries(Object.entries(step).filter(([key]) => inputs[step.op]?.includes(key)));
    const modules = given.modules?.map(moduleOf);
    const digest = given.modules?.toSorted().join();
    const receipt = given.receipt && receiptFor(given, roots, active);
    registry.send({ type: step.op, ...given, modules, digest, receipt });

    const { value, context } = registry.getSnapshot();
    // A discard changes no count, so the traces have no field for what it frees.
    const { unused, ...outcome } = context.outcome;
    const prepared = step.op === 'prepare' && outcome.result === 'ok';
    if (prepared) roots.set(outcome.generation, { generation: outcome.generation, digest });
    active = context.ledger.active;

    expect(
      {
        op: step.op,
        ...given,
        ...outcome,
        ...(prepared && wiringOf(modules)),
        state: value,
        active,
        live: context.ledger.live.map(({ generation }) => generation).toReversed(),
        refs: Object.fromEntries(referenceCounts(context.ledger)),
      },
      `step ${index + 1}`,
    ).toStrictEqual(step);
  }
});

test('a registration that the pending candidate reuses is held until the candidate is settled', () => {
  const registry = createActor(registryMachine, {
    input: {
      reserved: 2,
      generations: [
        { generation: 1, digest: 'one', modules: [moduleOf('a@1'), moduleOf('c@1')] },
        { generation: 2, digest: 'two', modules: [moduleOf('a@2')] },
      ],
    },
  }).start();
  const ask = (event) => (registry.send(event), registry.getSnapshot().context.outcome);

  expect(ask({ type: 'prepare', digest: 'three', modules: [moduleOf('a@1')] }).new).toEqual([]);
  expect(ask({ type: 'release-generation', generation: 1 }).released).toEqual(['c@1']);
  expect(ask({ type: 'discard', generation: 3 }).unused).toEqual(['a@1']);
});

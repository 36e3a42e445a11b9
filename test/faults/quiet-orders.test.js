import { expect, onTestFinished, test, vi } from 'vitest';
import { bundleOf, fleet, versionOn } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { slowLink } from '../support/slow-link.js';
import { full, long, patient, report } from './support.js';

const seen = vi.hoisted(() => ({ orderWrites: 0 }));

vi.mock('../../src/store/open.ts', async (original) => {
  const real = await original();
  const counted = (store) => ({
    ...store,
    async write(epoch, registry, write) {
      await store.write(epoch, registry, write);
      if (write.put?.some(({ kind }) => kind.startsWith('order'))) seen.orderWrites++;
    },
  });
  return { ...real, openStore: (options) => real.openStore(options).then(counted) };
});

const code = (version) =>
  bundleOf({
    'app.js': `export const version = () => ${version};`,
    'jobs.js': `import world from 'test:world';
      export async function quiet(order) {
        await new Promise((resolve) => world.waiting.push(resolve));
        order.progress(1);
        await new Promise(() => {});
      }`,
  });

// A jam shows in the count of the orders' transactions, and as a rollback or a join that never ends.
test.skipIf(skipPostgres)(
  'a rollback and a join pass quiet orders on a PostgreSQL 1 ms away, after their progress and after a restart',
  long,
  async () => {
    const count = full ? 300 : 60;
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const store = new URL(await postgres.createDatabase());
    store.port = new URL((await slowLink(store.href, { delayMs: 1 })).url).port;
    const options = { store: store.href, ...(!full && { heartbeatMs: 100 }) };
    const first = await fleet(options);
    const world = { waiting: [] };
    const join = (name) => first.join(name, { originals: { 'test:world': world } });
    const worker = await join('worker');
    for (const version of [1, 2]) await first.registry.push(await code(version));
    const request = { module: 'jobs', export: 'quiet' };
    await Promise.all(Array.from({ length: count }, () => first.registry.dispatch(request)));
    await expect.poll(() => world.waiting.length, patient).toBe(count);

    async function passes(after, registry, generation) {
      const began = performance.now();
      const timed = (promise) => promise.then(() => Math.round(performance.now() - began));
      const joining = join(after).then((agent) => agent.ready.then(() => agent));
      const [rollbackMs, joinMs] = await Promise.all([registry.rollback(generation), joining].map(timed));
      for (const agent of [worker, await joining]) await expect.poll(() => versionOn(agent)).toBe(generation);
      const settled = async () =>
        (await registry.inventory({ state: 'running' })).filter(({ progress }) => progress === 1).length;
      await expect.poll(settled, patient).toBe(count);
      report({ after, count, rollbackMs, joinMs, orderWrites: seen.orderWrites });
    }

    seen.orderWrites = 0;
    for (const resolve of world.waiting) resolve();
    await expect.poll(() => seen.orderWrites, patient).toBeGreaterThan(0);
    await passes('progress', first.registry, 1);
    await first.orchestrator.close();
    expect(seen.orderWrites).toBeLessThan(count / 4);

    seen.orderWrites = 0;
    const { registry } = await fleet({ ...options, port: Number(new URL(first.url).port) });
    await expect.poll(() => registry.inventory({ state: 'running' }), patient).not.toEqual([]);
    await passes('restart', registry, 2);
    expect(seen.orderWrites).toBeLessThan(count / 4);
  },
);

import { expect } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { tap } from '../support/tap.js';

/** Jobs that do one item each time the test allows one, and log all that they do. */
export const jobs = (version, more = '') =>
  bundleOf({
    'jobs.js': `import world from 'test:world';
export async function count(total, order) {
  world.log.push('start v${version} at ' + (order.state ?? 0));
  try {
    for (let item = order.state ?? 0; item < total; item++) {
      await world.turn(order.signal);
      world.log.push(item + ' v${version}');
      order.progress({ done: item + 1, total });
      await order.checkpoint(item + 1);
    }
    return { total, version: ${version} };
  } finally {
    await world.cleanUp?.();
    world.log.push('end v${version}');
  }
}
export const echo = (value) => value;
export function fail() {
  throw new TypeError('no such customer');
}
export const deaf = () => world.turn();
${more}`,
  });

function makeWorld() {
  let allowed = 0;
  const waiting = [];
  const world = {
    log: [],
    turn(signal) {
      if (allowed > 0) return void allowed--;
      return new Promise((resolve, reject) => {
        waiting.push(resolve);
        signal?.addEventListener('abort', () => {
          if (waiting.includes(resolve)) waiting.splice(waiting.indexOf(resolve), 1);
          reject(signal.reason);
        });
      });
    },
    allow(turns = Infinity) {
      for (allowed += turns; allowed > 0 && waiting.length > 0; allowed--) waiting.shift()();
    },
  };
  return world;
}

/** An orchestrator and the target `a`, whose link can be disturbed, on version 1 of the jobs. */
export async function workshop({ agent: agentOptions, more, ...options } = {}) {
  const parts = await fleet({ heartbeatMs: 50, ...options });
  const world = makeWorld();
  const link = tap();
  const join = (name, extra) => parts.join(name, { originals: { 'test:world': world }, ...extra });
  const agent = await join('a', { dial: link.dial, ...agentOptions });
  await parts.registry.push(await jobs(1, more));
  const shop = {
    ...parts,
    ...{ world, link, agent, join },
    start: (name = 'count', args = [3], extra) =>
      shop.registry.dispatch({ id: 'job', module: 'jobs', export: name, args, ...extra }),
    /** Like `start`, but resolves only once the export has been called. */
    async begin(...request) {
      const { pins } = agent.status();
      const order = await shop.start(...request);
      await expect.poll(() => agent.status().pins).toBe(pins + 1);
      return order;
    },
    until: (expected, id = 'job') => expect.poll(() => shop.registry.observe(id)).toMatchObject(expected),
    ended: (id = 'job') => shop.registry.observe(id, { waitMs: 30_000 }),
    /** Resolves once the target has been sent a message of this type. */
    heard: (type) => expect.poll(() => link.seen.some((seen) => seen.type === type)).toBe(true),
    /** Holds the order after one more item. */
    async hold() {
      link.seen.length = 0;
      const holding = shop.registry.hold('job');
      await shop.heard('order.hold');
      world.allow(1);
      return holding;
    },
    async restart(meanwhile) {
      await shop.orchestrator.close();
      await meanwhile?.();
      const port = Number(new URL(parts.url).port);
      const { orchestrator, registry } = await fleet({
        heartbeatMs: 50,
        ...options,
        dataDir: parts.dataDir,
        port,
      });
      Object.assign(shop, { orchestrator, registry });
    },
  };
  return shop;
}

export const pinsOf = (registry) =>
  Object.fromEntries(registry.status().generations.map(({ generation, pins }) => [generation, pins]));
